package check

import (
	"slices"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/internal/peers"
	"ncclbench/results/internal/describe"
	"ncclbench/results/units"
)

// likeSweeps groups the sweeps that measured the same thing, in the same way, on the same model of GPU.
func likeSweeps(sweeps []*sweep, alsoAgree ...string) [][]*sweep {
	all := fleet.Fleet{Runs: runsOf(sweeps)}
	facts := slices.Concat(all.MustAgree(), []string{"gpu"}, alsoAgree)
	type key struct {
		facts     string
		operation fleet.Operation
	}
	var groups [][]*sweep
	index := map[key]int{}
	for _, s := range sweeps {
		k := key{s.run.Key(facts), s.operation}
		if _, seen := index[k]; !seen {
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], s)
	}
	return groups
}

func runsOf(sweeps []*sweep) []*fleet.Run {
	runs := make([]*fleet.Run, len(sweeps))
	for i, s := range sweeps {
		runs[i] = s.run
	}
	return runs
}

// countSizes counts the sweeps that have each size, and gives the largest size that at least half of them have.
func countSizes(group []*sweep) (sweepsAt map[int64]int, largestCommon int64) {
	sweepsAt = map[int64]int{}
	for _, s := range group {
		for _, p := range s.best {
			sweepsAt[p.Size]++
			if 2*sweepsAt[p.Size] >= len(group) {
				largestCommon = max(largestCommon, p.Size)
			}
		}
	}
	return sweepsAt, largestCommon
}

// checkPeers sets each sweep against the like ones, where those were made on several machines.
func checkPeers(sweeps []*sweep) []Check {
	sweeps = slices.DeleteFunc(slices.Clone(sweeps), func(s *sweep) bool { return s.isImpossible })
	var checks []Check
	for _, group := range likeSweeps(sweeps, "variant", "NCCL_ALGO", "NCCL_PROTO") {
		// largest has the largest size of each machine.
		largest := map[string]int64{}
		for _, s := range group {
			largest[peers.Machine(s.run)] = max(largest[peers.Machine(s.run)], s.largest().Size)
		}
		if len(largest) < 2 {
			continue
		}
		standings := peers.Compare(runsOf(group), group[0].operation)
		sweepsAt, common := countSizes(group)
		for i, s := range group {
			c := s.newCheck(PeersQuestion)
			isShared := func(p fleet.Point) bool { return sweepsAt[p.Size] > 1 }
			switch slow := standings[i].Stretch; {
			case slow.IsSlow():
				c = c.settle(answer.Failed, "%s is slower than on the other hosts: it takes %s", c.Collective, slow)
			case largest[peers.Machine(s.run)] < common:
				c = c.settle(answer.NotJudged, "%s stops at %s, where the other hosts go on to %s",
					c.Collective, units.Bytes(s.largest().Size), units.Bytes(common))
			case !slices.ContainsFunc(s.best, isShared):
				c = c.settle(answer.NotAsked, "%s has no size in common with the other hosts", c.Collective)
			default:
				c = c.settle(answer.Held, "it is no slower than %s", units.Count(len(group)-1, "other run"))
			}
			checks = append(checks, c)
		}
	}
	return checks
}

// checkMissing has a check, not judged, for each single host that lacks a collective or GPUs which most others have.
func checkMissing(sweeps []*sweep, advice Advice) []Check {
	type test struct {
		gpu, collective string
		ranks           int
	}
	var tests []test
	var firsts []*fleet.Run
	hostsOfTest := map[test]map[string]bool{}
	hostsOfGPU := map[string]int{}
	// ran has, by host, its collectives.
	ran := map[string]map[string]bool{}
	for _, s := range sweeps {
		host := s.run.Facts["host"]
		if host == "" || s.run.Number("hosts") != 1 {
			continue
		}
		t := test{s.run.Facts["gpu"], s.run.Facts["collective"], s.run.Number("ranks")}
		if hostsOfTest[t] == nil {
			hostsOfTest[t] = map[string]bool{}
			tests = append(tests, t)
		}
		if ran[host] == nil {
			ran[host] = map[string]bool{}
			hostsOfGPU[t.gpu]++
			firsts = append(firsts, s.run)
		}
		hostsOfTest[t][host] = true
		ran[host][t.collective] = true
	}
	var checks []Check
	for _, t := range tests {
		for _, run := range firsts {
			host := run.Facts["host"]
			having, all := len(hostsOfTest[t]), hostsOfGPU[t.gpu]
			hasFewerRanks := ran[host][t.collective] && run.Number("ranks") < t.ranks
			isUsual := 2*having > all || 2*having == all && hasFewerRanks
			if run.Facts["gpu"] != t.gpu || hostsOfTest[t][host] || !isUsual {
				continue
			}
			c := newCheck(run, PeersQuestion)
			c.Collective = describe.Collective(t.collective)
			checks = append(checks, c.settle(answer.NotJudged, "it has no %s on %s, as the other hosts have",
				c.Collective, units.Count(t.ranks, "rank")).advise(advice.RunLikeOthers))
		}
	}
	return checks
}
