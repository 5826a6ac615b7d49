package locate

import (
	"math/rand/v2"
	"testing"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/kinds"
	"ncclbench/results/lists"
)

// drawSmallModel draws a cluster of 3 to 6 leaves, whose switches the search may or may not be told.
func drawSmallModel(random *rand.Rand) *model {
	leafSize := []int{2, 4, 8}[random.IntN(3)]
	told := []knowledge{toldNothing, toldHosts, toldNICs}[random.IntN(3)]
	return drawModel(random, leafSize*(3+random.IntN(4)), 2+random.IntN(3), leafSize, told)
}

// drawFaultyModel plants one fault of half the speed or worse, of a kind that the search is asked about.
func drawFaultyModel(random *rand.Rand) *model {
	m := drawSmallModel(random)
	asked := parts
	if m.hosts <= largestTournament {
		asked = append([]results.FaultKind{results.FaultLink}, parts...)
	}
	m.plant(random, asked[random.IntN(len(asked))])
	m.faults[0].loss = max(m.faults[0].loss, 0.5)
	return m
}

// verdictOf is that of locate itself, and of every command that reads the saved run.
func verdictOf(run *results.Run) answer.Verdict {
	return new(kinds.Of(results.KindPairs).Answer(run)).Verdict()
}

func TestLawAFaultAnywhereShows(t *testing.T) {
	for trial := range 100 * *scale {
		random := seeded(trial)
		m := drawFaultyModel(random)
		if got := m.search(t, random, Options{}); verdictOf(got.run()) == answer.Pass {
			t.Errorf("trial %d passed %+v:\n%v", trial, m, got)
		}
	}
}

func TestLawLessEvidenceClearsNothing(t *testing.T) {
	for trial := range 20 * *scale {
		random := seeded(trial)
		m := drawSmallModel(random)
		m.plant(random, results.FaultHost)
		whole := m.search(t, random, Options{}).run()

		cutShort := *whole
		cutShort.Rows, cutShort.End = whole.Rows[:random.IntN(len(whole.Rows))], nil
		withoutHost := *whole
		withoutHost.Rows = lists.Filter(whole.Rows, func(row results.Row) bool {
			return !m.serves(m.faults[0], row.Pair.A) && !m.serves(m.faults[0], row.Pair.B)
		})
		withoutHost.End = &results.End{Coverage: &results.Coverage{}}
		for _, run := range []*results.Run{&cutShort, &withoutHost} {
			if verdictOf(run) == answer.Pass {
				t.Errorf("trial %d passed with %d of %d rows", trial, len(run.Rows), len(whole.Rows))
			}
		}
		if _, isKnown := Exclude(&cutShort); isKnown {
			t.Errorf("trial %d cleared the hosts of a search that was cut short", trial)
		}
	}
}

func TestLawHealthIsCleared(t *testing.T) {
	trials := 200 * *scale
	count := map[answer.Verdict]int{}
	for trial := range trials {
		random := seeded(trial)
		m := drawSmallModel(random)
		got := m.search(t, random, Options{})
		count[verdictOf(got.run())]++
		if got.Suspects != nil {
			t.Logf("trial %d, %+v: %q", trial, m, got.findings())
		}
	}
	t.Log(count)
	if count[answer.Fail]*100 >= trials || count[answer.Pass]*100 < 90*trials {
		t.Errorf("of %d healthy clusters: %v", trials, count)
	}
}

// The verdict, the outcomes of the hosts and the exclude file tell one story.
func TestLawCommandsAgree(t *testing.T) {
	for trial := range 40 * *scale {
		random := seeded(trial)
		m := drawFaultyModel(random)
		m.faults = m.faults[:trial%2]
		m.noise = []float64{0.03, 0.03, 0.2}[trial%3]
		run := m.search(t, random, Options{}).run()
		verdict := verdictOf(run)
		hosts, isKnown := Exclude(run)
		allHold := answer.Judge(Hosts(run)) == answer.Pass
		if verdict == answer.Pass && !allHold || verdict == answer.Undecided && isKnown ||
			hosts != "" && verdict != answer.Fail || allHold != (isKnown && hosts == "") {
			t.Errorf("trial %d: %s, but the hosts hold: %v, and the file has %q (%v)", trial, verdict, allHold, hosts, isKnown)
		}
	}
}
