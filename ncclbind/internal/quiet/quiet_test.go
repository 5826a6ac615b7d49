package quiet

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const us = time.Microsecond

func TestBatchesStartClearOfTicks(t *testing.T) {
	tick := time.Now()
	for _, period := range []time.Duration{1000 * us, 3333333, 10000 * us} {
		known := timer{period: period, tick: tick}
		for offset := time.Duration(0); offset < 3*period; offset += 7 * us {
			from := tick.Add(offset)
			at := known.clearAt(from)
			fits := func(at time.Time) bool {
				since := at.Sub(tick) % period
				return since >= tickTime && since+batchTime <= period
			}
			if wait := at.Sub(from); !fits(at) || wait < 0 || wait > tickTime+batchTime || fits(from) && wait != 0 {
				t.Fatalf("with ticks every %v, a batch that is ready %v after one waits %v", period, offset, wait)
			}
		}
	}
	for _, unknown := range []timer{{period: 1000 * us}, {tick: tick}} {
		if wait := unknown.clearAt(tick).Sub(tick); wait != 0 {
			t.Errorf("%+v makes a batch wait %v", unknown, wait)
		}
	}
}

func TestOnlyCloseReadingsPlaceATick(t *testing.T) {
	start := time.Now()
	var seen timer
	for _, step := range []struct {
		at     time.Duration
		coarse int64
		want   time.Time
	}{
		{0, 1, time.Time{}},
		{2 * us, 1, time.Time{}},
		{14 * us, 2, start.Add(2 * us)},
		{1500 * us, 3, start.Add(2 * us)}, // the thread was away
		{1502 * us, 3, start.Add(2 * us)},
	} {
		seen.observe(reading{start.Add(step.at), start.Add(step.at + us), unix.Timespec{Nsec: step.coarse}})
		if !seen.tick.Equal(step.want) {
			t.Fatalf("after the reading at %v, the tick is put at %v", step.at, seen.tick.Sub(start))
		}
	}
}

func TestSettlesAfterTheBatchThatConnects(t *testing.T) {
	for _, firstIsTimed := range []bool{false, true} {
		var k Keeper
		if k.Between(firstIsTimed, false); k.settled != firstIsTimed {
			t.Errorf("before a first batch that is timed: %v, settled is %v", firstIsTimed, k.settled)
		}
		if k.Between(false, false); !k.settled || k.timer.period <= 0 {
			t.Errorf("before the second batch, settled is %v and ticks come every %v", k.settled, k.timer.period)
		}
		k.Release()
	}
}

func TestAwaitsCalmOnlyAfterAStir(t *testing.T) {
	k := Keeper{settled: true}
	defer k.Release()
	k.Between(false, false)
	calm := k.calm
	if k.Between(true, false); !k.calm.Equal(calm) {
		t.Error("a batch is put off though nothing has happened")
	}
	stirred := time.Now()
	k.Between(true, true)
	if k.Await(); time.Since(stirred) < calmTime {
		t.Error("a batch starts before the threads that a row woke are idle")
	}
}

var garbage []byte

func TestGarbageIsCollectedOnlyBetweenBatches(t *testing.T) {
	collections := func() uint32 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.NumGC
	}
	defer debug.SetGCPercent(debug.SetGCPercent(70))
	var k Keeper
	k.Between(false, false)
	before := collections()
	for range 64 {
		garbage = make([]byte, 1<<20)
	}
	during := collections() - before
	k.Between(false, false)
	if between := collections() - before - during; during != 0 || between != 1 {
		t.Errorf("%d collections ran during the batch and %d after it, not 0 and 1", during, between)
	}
	k.Release()
	if percent := debug.SetGCPercent(70); percent != 70 {
		t.Errorf("GOGC was left at %d", percent)
	}
}
