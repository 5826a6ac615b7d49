package locate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/lists"
)

// A Result is how the test of one pair went.
type Result struct {
	Outcome string  // results.PairOK and so on
	BusBW   float64 // GB/s; read only if the outcome is ok
}

// A Tester tests disjoint pairs at once, and returns their results in the same order. The pairs come with all but
// Outcome and Detail filled in, and all or none are Loaded. A pair that hangs or crashes is a result. An error ends
// the search, unless it is a LoadError.
type Tester func(round []results.Pair) ([]Result, error)

// A LoadError says that a round of Loaded pairs failed as a whole, so that none of them has a result.
type LoadError string

func (e LoadError) Error() string { return string(e) }

// An AllFailedError ends a search in which no pair works. The other processes have left Run by then, so the job may go
// on.
type AllFailedError string

func (e AllFailedError) Error() string { return string(e) }

// Findings are for a run's results.End.
type Findings struct {
	Suspects []results.Suspect
	Coverage results.Coverage
	Notes    []string
}

// A test is a pair's result, as the search keeps it.
type test struct {
	link
	route
	round              int
	isLoaded, isRetest bool
	outcome            string
	// speed is the logarithm of the bandwidth, so that a difference is a ratio.
	speed float64
	// sharing has, for a loaded test and each level below its height, how many pairs took the busier of its uplinks.
	sharing []int
}

func (t *test) passed() bool { return t.outcome == results.PairOK }

// isValid reports whether a Tester may give the result: a known fault, or a pass with a bandwidth above 0.
func (t *test) isValid() bool {
	if t.passed() {
		return !math.IsNaN(t.speed) && !math.IsInf(t.speed, 0)
	}
	return faultVerbs[t.outcome] != ""
}

// A port is a member as one end of one medium. A GPU may do well over NVLink and badly over its NIC.
type port struct {
	member int
	medium string
}

// A search is all that is known so far of a job's pairs. Members are known by their index in the Layout.
type search struct {
	*Layout
	Findings
	options Options
	tester  Tester
	// threshold is the least difference of speeds that makes a suspect.
	threshold float64
	// retestsAtOnce says that there are too many members to retest one pair at a time.
	retestsAtOnce bool
	// isCrowded says that pairs have been seen to slow each other on the uplinks, so that retests must not share any.
	isCrowded bool
	// mixesRails says that every member meets every other, whatever their rails.
	mixesRails bool

	rounds int
	// err is set once the search has failed. No pair is tested after that.
	err error
	// tests holds every test, and testsOf each member's. faults are the tests that did not pass.
	tests, faults []*test
	testsOf       [][]*test

	// norms are the speeds of healthy pairs, and peers the tests of each medium. Both are set after screening.
	norms norms
	peers []*peers
	// design is measured as it is needed.
	design design

	// symptoms has, for each member, what has been proven against it. nameParts turns them into suspects.
	symptoms [][]symptom
	// judged holds the links that have their verdict.
	judged map[link]bool
	// localLinks has the links within hosts that were retested together with the members.
	localLinks linkSuspicions
	// failedRails holds the rails that have been blamed, or left in doubt.
	failedRails map[int]bool
	// behind has, for each member, the cuts around it that have been blamed, or left in doubt.
	behind [][]*cut
}

// Search explains the tests of pairs with the fewest faults. It works from the ends inwards, so that what is slow at
// one step is never held against the next: rails, then members, then uplinks, then single links. Whatever looks slow
// is retested beside healthy pairs before it is blamed.
//
// Of the options it reads Exhaustive, Threshold, Size and AgainstNoise. It has no randomness and reads no clock, so
// the same results always give the same findings. With an error it still returns what it had found.
func Search(layout *Layout, options Options, tester Tester) (Findings, error) {
	percent := cmp.Or(options.Threshold, DefaultThreshold)
	if !(percent > 0 && percent < 100) {
		return Findings{}, fmt.Errorf("the threshold is %g%%, but must be above 0 and below 100", percent)
	}
	members := len(layout.Pairs.Members)
	s := &search{
		Layout:        layout,
		Findings:      Findings{Notes: slices.Clone(layout.notes)},
		options:       options,
		tester:        tester,
		threshold:     -math.Log(1 - percent/100),
		retestsAtOnce: members > largestTournament,
		testsOf:       make([][]*test, members),
		symptoms:      make([][]symptom, members),
		judged:        map[link]bool{},
		localLinks:    linkSuspicions{},
		failedRails:   map[int]bool{},
		design:        newDesign(),
		behind:        make([][]*cut, members),
	}
	s.mixesRails = layout.Pairs.By == ByGPU && s.testsEveryPair(members)
	for _, step := range []func(){
		s.screen, s.screenCrowded, s.blameFaults,
		s.findNorms, s.judgeRails, s.judgePorts, s.judgeUplinks, s.judgeLinks, s.judgeMedia,
		s.blameFaults, // the retests of speed may have met new faults
		s.listGaps,
	} {
		if s.err == nil {
			step()
		}
	}
	s.nameParts()
	slices.SortStableFunc(s.Suspects, func(a, b results.Suspect) int {
		return cmp.Or(breadth(b)-breadth(a), slices.Compare(a.Members, b.Members))
	})
	return s.Findings, s.err
}

// breadth counts the members that a suspect spoils for certain.
func breadth(suspect results.Suspect) int {
	if suspect.Kind == results.FaultLink {
		return 0
	}
	return len(suspect.Members)
}

// A purpose says why a round is run.
type purpose struct{ isLoaded, isRetest bool }

// testRound tests disjoint links at once, and returns the tests in the same order, or nil if the search has failed.
func (s *search) testRound(links []link, why purpose) []*test {
	if len(links) == 0 || s.err != nil {
		return nil
	}
	tests := make([]*test, len(links))
	pairs := make([]results.Pair, len(links))
	for i, l := range links {
		t := &test{link: l, route: s.route(l), round: s.rounds, isLoaded: why.isLoaded, isRetest: why.isRetest}
		tests[i] = t
		pairs[i] = results.Pair{A: l.a, B: l.b, Round: t.round, Kind: t.kind(), Retest: t.isRetest, Loaded: t.isLoaded}
	}
	got, err := s.tester(pairs)
	if failure := LoadError(""); why.isLoaded && errors.As(err, &failure) {
		return s.testApart(links, why, failure)
	}
	if err == nil && len(got) != len(pairs) {
		err = fmt.Errorf("a round of %d pairs gave %d results", len(pairs), len(got))
	}
	if err != nil {
		s.err = err
		return nil
	}
	s.rounds++
	if why.isLoaded {
		s.countSharing(tests)
	}
	for i, t := range tests {
		t.outcome = got[i].Outcome
		t.speed = math.Log(got[i].BusBW)
		if !t.isValid() {
			s.err = fmt.Errorf("the test of %s and %s gave outcome %q at %g GB/s",
				s.name(t.a), s.name(t.b), t.outcome, got[i].BusBW)
			return nil
		}
		s.add(t)
	}
	return tests
}

// testApart repeats a loaded round that has failed with each pair by itself, to find the pairs that fail.
func (s *search) testApart(links []link, why purpose, failure LoadError) []*test {
	faults := len(s.faults)
	tests := s.testRound(links, purpose{isRetest: why.isRetest})
	if len(s.faults) == faults {
		s.leaveOpen("the network under load", nil,
			"a round failed with all pairs sending at once, though each passed by itself: %s", failure)
	}
	return tests
}

// countSharing fills in how many of a round's tests take the same uplinks. Each rail is counted by itself, since a
// scheduler names one leaf for a host whose rails may each have their own.
func (s *search) countSharing(round []*test) {
	counts := map[uplinks]int{}
	for _, t := range round {
		for level := range t.height {
			counts[s.uplinksOf(t.a, level)]++
			counts[s.uplinksOf(t.b, level)]++
		}
	}
	for _, t := range round {
		for level := range t.height {
			t.sharing = append(t.sharing, max(counts[s.uplinksOf(t.a, level)], counts[s.uplinksOf(t.b, level)]))
		}
	}
}

func (s *search) add(t *test) {
	s.tests = append(s.tests, t)
	s.testsOf[t.a] = append(s.testsOf[t.a], t)
	s.testsOf[t.b] = append(s.testsOf[t.b], t)
	if !t.passed() {
		s.faults = append(s.faults, t)
	}
}

// retest tests each link once, however often it is listed, and returns the tests. In a small job each runs alone. In
// a large one, links that have no member in common share a round, but a host runs one pair of its own GPUs at a time,
// unless all of its GPUs are in doubt.
func (s *search) retest(links []link) map[link]*test {
	tests := map[link]*test{}
	for len(links) > 0 && s.err == nil {
		var round []link
		busy := map[int]bool{}
		busyHosts := map[string]bool{}
		busyUplinks := map[uplinks]bool{}
		for _, l := range links {
			needsHost := s.host(l.a) == s.host(l.b) && !s.areBothDoubted(l)
			hostIsBusy := needsHost && busyHosts[s.host(l.a)]
			fits := s.retestsAtOnce && !busy[l.a] && !busy[l.b] && !hostIsBusy
			if len(round) > 0 && !fits || s.isCrowded && !s.reserveUplinks(l, busyUplinks) {
				continue
			}
			round = append(round, l)
			busy[l.a], busy[l.b] = true, true
			if needsHost {
				busyHosts[s.host(l.a)] = true
			}
		}
		for _, t := range s.testRound(round, purpose{isRetest: true}) {
			tests[t.link] = t
		}
		links = lists.Filter(links, func(l link) bool { return tests[l] == nil })
	}
	return tests
}

// partnersOf lists, in order, the members that may meet a member on a route like the one given. It is among them.
func (s *search) partnersOf(member int, like route) []int {
	switch {
	case s.mixesRails:
		return upTo(len(s.Pairs.Members))
	case like.isLocal:
		isOwn := func(host []int) bool { return s.host(host[0]) == s.host(member) }
		return s.hosts[slices.IndexFunc(s.hosts, isOwn)]
	}
	return s.rails[s.rail(member)]
}

// isBlamed reports whether anything has been proven against a member.
func (s *search) isBlamed(member int) bool { return len(s.symptoms[member]) > 0 }

// hasVerdict reports whether a link, or one of its ends, has been blamed or judged.
func (s *search) hasVerdict(l link) bool {
	return s.isBlamed(l.a) || s.isBlamed(l.b) || len(s.judged) > 0 && s.judged[l]
}

// isUnexplained reports whether a test passed, and takes no part that has been found slow.
func (s *search) isUnexplained(t *test) bool {
	isOnFailedRail := t.isNetwork && s.failedRails[s.rail(t.a)]
	return t.passed() && !s.hasVerdict(t.link) && !isOnFailedRail && !s.crossesCut(t)
}

// blameLink adds a suspect for a link. blame is results.BlameLink or results.BlameUnclear.
func (s *search) blameLink(l link, blame, reason string) {
	suspect := results.Suspect{Members: l.ends(), Blame: blame, Kind: results.FaultLink, Reason: reason}
	s.Suspects = append(s.Suspects, suspect)
	s.judged[l] = true
}

// blameShared adds a suspect for a part that several members share.
func (s *search) blameShared(suspect results.Suspect) {
	suspect.Blame = results.BlameShared
	suspect.Members = slices.Compact(slices.Sorted(slices.Values(suspect.Members)))
	s.Suspects = append(s.Suspects, suspect)
}

// leaveOpen adds to what has not been judged, unless the subject is there already.
func (s *search) leaveOpen(subject string, members []int, format string, args ...any) {
	if !slices.ContainsFunc(s.Coverage.NotJudged, func(gap results.Gap) bool { return gap.Subject == subject }) {
		gap := results.Gap{Subject: subject, Members: members, Reason: fmt.Sprintf(format, args...)}
		s.Coverage.NotJudged = append(s.Coverage.NotJudged, gap)
	}
}

// leaveUnasked adds to what lies outside the search.
func (s *search) leaveUnasked(subject, reason string) {
	s.Coverage.NotAsked = append(s.Coverage.NotAsked, results.Gap{Subject: subject, Reason: reason})
}

// over gives " over NVLink" and the like, or nothing in a job with one medium.
func (s *search) over(medium string) string {
	if slices.ContainsFunc(s.tests, func(t *test) bool { return t.medium != medium }) {
		return " over " + medium
	}
	return ""
}

// percentLost writes a difference of speeds as the share of the bandwidth that is lost: "41%".
func percentLost(gap float64) string { return fmt.Sprintf("%.0f%%", 100*(1-math.Exp(-gap))) }
