package bench

import (
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/results"
	"ncclbench/results/table"
)

func TestTheIntervalCoversTheMedian(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{10, 15, 22, 100} {
		covered, times := 0, make([]float64, n)
		for range 2000 {
			for i := range times {
				times[i] = rng.ExpFloat64()
			}
			if in := intervalOf(times, 1); in.LowUs <= math.Ln2 && math.Ln2 <= in.HighUs {
				covered++
			}
		}
		if covered < 1890 {
			t.Errorf("of 2,000 intervals from %d times, %d cover the median", n, covered)
		}
	}
}

func TestABatchIsRepeatedUntilItIsPrecise(t *testing.T) {
	repeats := func(noise float64) *results.Run {
		rng, c := rand.New(rand.NewPCG(1, 2)), configFor("all_reduce", 1, 8)
		c.Precision = 1
		return sweepWith(t, c, tampered{after: func(timings []backend.Timing) { timings[0].Total = 1e-4 * math.Exp(noise*rng.NormFloat64()) }})
	}
	quiet, noisy, wild := repeats(0.001).Rows[0].OutOfPlace, repeats(0.05).Rows[0].OutOfPlace, repeats(3)
	if len(quiet.SamplesUs) != firstRepeats || len(noisy.SamplesUs) < 50 || !noisy.Interval.Reached || math.Abs(noisy.TimeUs-100) > 2 || noisy.Margin() > 1 {
		t.Errorf("%d and %d repeats, giving %v us in %+v", len(quiet.SamplesUs), len(noisy.SamplesUs), noisy.TimeUs, noisy.Interval)
	}
	var text strings.Builder
	w := table.New(&text)
	if err := errors.Join(w.Begin(wild), w.Row(wild.Rows[0]), w.End(*wild.End)); err != nil || !strings.Contains(text.String(), "# Imprecise (in place): ") ||
		!strings.Contains(text.String(), "NOT REACHED: 2 of 2") {
		t.Errorf("%v\n%s", err, &text)
	}
}

func TestRepeatingEndsWithTheBudget(t *testing.T) {
	times := make([]float64, fairRepeats)
	for i := range times {
		times[i] = float64(1 + i)
	}
	if moreRepeats(times, 1, time.Millisecond) == 0 || moreRepeats(times[:firstRepeats], 1, time.Hour) == 0 || moreRepeats(times, 1, precisionBudget) != 0 {
		t.Error("it must go on until both the time and the fair number of repeats are spent, and no longer")
	}
}
