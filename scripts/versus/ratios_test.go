package main

import (
	"math"
	"slices"
	"testing"

	"ncclbench/results"
)

// timed makes a trial with one row for each time.
func timed(timesUs ...float64) (t trial) {
	for i, us := range timesUs {
		t.rows = append(t.rows, results.Row{Size: 8 << i, OutOfPlace: &results.Measurement{TimeUs: us}})
	}
	return t
}

func TestASlowSideMissesItsTargets(t *testing.T) {
	found, err := cells([2][]trial{
		{timed(12.1, 100), timed(99, 100), timed(11, 100)},
		{timed(10, 100), timed(10, 100), timed(10, 100)},
	})
	if err != nil {
		t.Fatal(err)
	}
	if l := reportedTime("", found, 0.97, 1.02); math.Abs(l.ratio-1.1) > 1e-9 || l.held() {
		t.Errorf("medians 21%% and 0%% slower give %+v, want a miss at 1.1", l)
	}
	if l := reportedTime("", found[1:], 0.99, 1.01); !l.held() {
		t.Errorf("equal times give %+v", l)
	}
	if l := runToRunSpread("", found, 0, 1); l.held() {
		t.Errorf("a wider spread gives %+v", l)
	}
}

func TestBandsShowWhereAGapLies(t *testing.T) {
	var found []cell
	for size := int64(8); size <= 128<<20; size *= 2 {
		theirs := 10.0
		if size >= 64<<10 && size <= 4<<20 {
			theirs = 20
		}
		found = append(found, cell{size: size, times: [2][]float64{{10}, {theirs}}})
	}
	lines := bands("", found, reportedTime)
	for i, want := range []float64{1, 0.5, 1} {
		if l := lines[i]; math.Abs(l.ratio-want) > 1e-9 || !l.held() {
			t.Errorf("got %+v, want a ratio of %g and no target", l, want)
		}
	}
}

func TestUnlikeTablesAreRefused(t *testing.T) {
	if _, err := cells([2][]trial{{timed(1, 2)}, {timed(1)}}); err == nil {
		t.Error("tables of different lengths were compared")
	}
}

func TestEachSideGoesFirstInTurn(t *testing.T) {
	order := ""
	side := func(name string) func() (trial, error) {
		return func() (trial, error) { order += name; return trial{}, nil }
	}
	if _, err := alternate(3, side("A"), side("B")); err != nil || order != "ABBAAB" {
		t.Errorf("the order is %s (%v)", order, err)
	}
}

func TestEachSideHasItsOwnFastestKernel(t *testing.T) {
	first := []cell{{size: 8, times: [2][]float64{{9}, {20}}}}
	second := []cell{{size: 8, times: [2][]float64{{30}, {10}}}}
	if l := reportedTime("", fastest([][]cell{first, second}), 0, 1); math.Abs(l.ratio-0.9) > 1e-9 {
		t.Errorf("9 us against 10 us gives %+v", l)
	}
}

func TestOneSlowCycleDoesNotCount(t *testing.T) {
	cycles := slices.Concat(timed(99, 20).rows, timed(10, 21).rows, timed(11, 22).rows)
	rows := medianOfCycles(cycles)
	if len(rows) != 2 || rows[0].OutOfPlace.TimeUs != 11 || rows[1].OutOfPlace.TimeUs != 21 {
		t.Errorf("got %+v, want two rows of 11 and 21 us", rows)
	}
}
