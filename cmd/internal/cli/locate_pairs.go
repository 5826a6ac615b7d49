package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"ncclbench/bench/locate"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/store"
)

const pairIters = 10

// A pairSeat puts one of a process's ranks in a pair's job, as a worker of its own.
type pairSeat struct {
	Local             int
	Pair, Index, Size int
	// Faulty is the index of the worker that has the injected fault, or -1.
	Faulty int
}

// A pairReport is what one worker's parent knows of the pair's test.
type pairReport struct {
	Pair    int
	Outcome outcome
	Row     *results.Row
}

// testPairs is the search's locate.Tester. It runs on process 0.
func (s *search) testPairs(round []results.Pair) ([]locate.Result, error) {
	each, seats := len(s.seat.ranks), make([][]pairSeat, s.job.Size)
	ranks := make([][]int, len(round))
	for p, pair := range round {
		ranks[p] = slices.Concat(s.run.Survey.Members[pair.A].Ranks, s.run.Survey.Members[pair.B].Ranks)
		for i, rank := range ranks[p] {
			seats[rank/each] = append(seats[rank/each], pairSeat{rank % each, p, i, len(ranks[p]), slices.Index(ranks[p], s.flags.inject.Rank)})
		}
	}
	s.out.progress.say(fmt.Sprintf("round %d", round[0].Round+1))
	reports, _, err := s.testRound(seats)
	if err != nil {
		return nil, err
	}
	outcomes, rows := make([][]outcome, len(round)), make([]results.Row, len(round))
	for _, r := range reports {
		if outcomes[r.Pair] = append(outcomes[r.Pair], r.Outcome); r.Row != nil {
			rows[r.Pair] = *r.Row
		}
	}
	found := make([]locate.Result, len(round))
	for p, pair := range round {
		ended := worst(outcomes[p])
		if ended.Code == exitUsage {
			return nil, usagef("%s", ended.Text)
		}
		row := s.pairRow(rows[p], pair, ranks[p], ended)
		if found[p].Outcome = row.Pair.Outcome; row.OutOfPlace != nil {
			found[p].BusBW = row.OutOfPlace.BusBW
		}
		if err := s.out.Row(row); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// pairRow turns the row of a pair's job, which may be empty, into one of the survey.
func (s *search) pairRow(row results.Row, pair results.Pair, ranks []int, ended outcome) results.Row {
	switch {
	case ended.Code == exitOK:
		pair.Outcome = results.PairOK
	case ended.Code == exitCheckFailed:
		pair.Outcome = results.PairCorrupt
	case ended.Kind == launcher.Deadline:
		pair.Outcome = results.PairHung
	case ended.Kind == launcher.Error:
		pair.Outcome = results.PairFailed
	default:
		pair.Outcome = results.PairCrashed
	}
	if ended.Code != exitOK {
		pair.Detail = renumber(ended.headline(), ranks)
	}
	if row.OutOfPlace == nil {
		row = results.Row{Size: s.size &^ 3, Count: s.size / 4, Type: "float", Op: "sum", Root: -1, Time: time.Now()}
	}
	for _, m := range row.Placements {
		m.RankTimesUs = nil
		for i := range m.Mismatches {
			m.Mismatches[i].Rank = ranks[m.Mismatches[i].Rank]
		}
	}
	for i := range row.Telemetry {
		t := &row.Telemetry[i]
		if t.Rank = ranks[t.Rank]; s.run.Context.SharedGPU {
			t.OtherProcesses = 0 // they are the other pairs
		}
	}
	row.Pair = &pair
	return row
}

var rankList = regexp.MustCompile(`\branks? \d+(?:(?:-|, )\d+)*`)

// renumber rewrites the ranks that a pair's job speaks of as those of the whole job.
func renumber(text string, ranks []int) string {
	return rankList.ReplaceAllStringFunc(text, func(list string) string {
		var outer []int
		for part := range strings.SplitSeq(strings.TrimLeft(list, "ranks "), ", ") {
			first, last := 0, -1
			if n, _ := fmt.Sscanf(part, "%d-%d", &first, &last); n == 1 {
				last = first
			}
			if last < first || last >= len(ranks) {
				return list
			}
			outer = append(outer, ranks[first:last+1]...)
		}
		return results.RankList(outer)
	})
}

// testRound has every process run the workers that process 0 seats with it, and
// gives process 0 their reports. If its seats are nil the search is over, and more is false.
func (s *search) testRound(seats [][]pairSeat) (reports []pairReport, more bool, err error) {
	type orders struct {
		More  bool
		Seats []pairSeat
	}
	mine, err := launcher.Scatter(s.job, 0, func([]int) ([]orders, error) {
		all := make([]orders, s.job.Size)
		for i := range seats {
			all[i] = orders{true, seats[i]}
		}
		return all, nil
	})
	if err != nil || !mine.More {
		return nil, false, err
	}
	workers, records := make([]*worker, len(mine.Seats)), make([]store.Collector, len(mine.Seats))
	for i, seat := range mine.Seats {
		workers[i] = &worker{Task: s.pairTask(seat), records: &records[i]}
	}
	if err := runWorkers(s.job, nil, workers...); err != nil {
		return nil, false, err
	}
	var own []pairReport
	for i, w := range workers {
		r := pairReport{Pair: w.Job, Outcome: w.outcome()}
		if runs := records[i].Runs; len(runs) > 0 && len(runs[0].Rows) > 0 {
			r.Row = &runs[0].Rows[0]
		}
		own = append(own, r)
	}
	err = launcher.Gather(s.job, own, func(all [][]pairReport) error {
		reports = slices.Concat(all...)
		return nil
	})
	return reports, true, err
}

func (s *search) pairTask(seat pairSeat) launcher.Task {
	f := s.flags
	args := passOn(f.fs, "by", "exhaustive", "size", "threshold", "exclude-file", "save", "overwrite", "report", "ngpus", "nthreads", "gpus", "inject")
	if f.inject.Kind != "" && seat.Faulty >= 0 {
		args = append(args, fmt.Sprintf("--inject=%s:%d", f.inject.Kind, seat.Faulty))
	}
	// A faulty member hangs in several pairs, so their deadline is shorter than a run's.
	if !f.fs.Changed("timeout") {
		seconds := 10
		if f.onGPUs() {
			seconds = 60 // a cold host can take that long to start CUDA and NCCL
		}
		args = append(args, fmt.Sprint("--timeout=", seconds+seat.Size+int(s.size>>25)))
	}
	return launcher.Task{
		Job: seat.Pair, Index: seat.Index, Size: seat.Size,
		Args: append(args, fmt.Sprint("--sizes=", s.size), fmt.Sprint("--iters=", pairIters), "allreduce"),
		Env:  append([]string{fmt.Sprint("NCCL_TESTS_DEVICE=", s.seat.devices[seat.Local])}, plainJob...),
	}
}
