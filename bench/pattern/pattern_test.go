package pattern

import (
	"math/rand/v2"
	"slices"
	"testing"

	"ncclbench/bench/elem"
)

// A trial is one reduction, carried out element by element in random orders.
type trial struct {
	typ    elem.Type
	op     elem.Op
	inputs []Stream
	want   Stream
	random *rand.Rand
}

func eachTrial(t *testing.T, rankCounts []int, test func(*testing.T, trial)) {
	for _, typ := range elem.Types() {
		for _, op := range elem.Ops() {
			t.Run(typ.Name+"/"+op.String(), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(typ.Code), uint64(op)))
				for _, ranks := range rankCounts {
					seed := random.Uint64()
					tr := trial{typ: typ, op: op, want: Result(seed, typ, op, ranks), random: random}
					for rank := range ranks {
						tr.inputs = append(tr.inputs, Input(seed, typ, op, ranks, rank))
					}
					test(t, tr)
				}
			})
		}
	}
}

func (tr trial) terms(i int64) []uint64 {
	terms := make([]uint64, len(tr.inputs))
	for rank := range terms {
		terms[rank] = tr.typ.Prepare(tr.op, rank, len(terms), tr.inputs[rank].At(i))
	}
	return terms
}

// accepted shuffles the terms and reduces them as a chain or as a random tree.
func (tr trial) accepted(i int64, terms []uint64) bool {
	tr.random.Shuffle(len(terms), func(a, b int) { terms[a], terms[b] = terms[b], terms[a] })
	chain := tr.random.IntN(2) == 0
	for last := len(terms) - 1; last > 0; last-- {
		into := last - 1
		if !chain {
			into = tr.random.IntN(last)
		}
		terms[into] = tr.typ.Combine(tr.op, terms[into], terms[last])
	}
	return tr.want.Accepts(tr.want.At(i), tr.typ.Finish(tr.op, len(tr.inputs), terms[0]))
}

func TestAnyOrderGivesTheResult(t *testing.T) {
	counts := []int{1, 2, 3, 4, 5, 6, 7, 8, 12, 31, 64, 127, 128, 255, 257, 1000, 1024, 4095, 4096}
	random := rand.New(rand.NewPCG(1, 1))
	for range 6 {
		counts = append(counts, 1+random.IntN(4096))
	}
	eachTrial(t, counts, func(t *testing.T, tr trial) {
		for range 4 + 2000/len(tr.inputs) {
			if i := tr.random.Int64N(1 << 40); !tr.accepted(i, tr.terms(i)) {
				t.Fatalf("%d ranks: element %d is rejected", len(tr.inputs), i)
			}
		}
	})
}

func TestALostOrDoubledRankShows(t *testing.T) {
	eachTrial(t, []int{2, 3, 8, 60, 500, 4096}, func(t *testing.T, tr trial) {
		ranks := len(tr.inputs)
		if Blind(tr.typ, tr.op, ranks) {
			return
		}
		victim := tr.random.IntN(ranks)
		first := tr.random.Int64N(1 << 40) // in any repeat of any tile
		shows := func(spoil func([]uint64) []uint64) bool {
			tried := 0
			for i := first; i < first+int64(32*ranks) && tried < 64; i++ {
				// Reducing thousands of terms is slow, so skip where the victim cannot matter.
				own := tr.inputs[victim].At(i)
				if ranks > 8 && (tr.want.Kind == extreme && own != tr.want.At(i) || own<<(65-8*tr.typ.Size) == 0) {
					continue
				}
				if tried++; !tr.accepted(i, spoil(tr.terms(i))) {
					return true
				}
			}
			return false
		}
		// With few values and many ranks, the victim equals the result only where it leads.
		if !shows(func(terms []uint64) []uint64 { return slices.Delete(terms, victim, victim+1) }) {
			t.Errorf("%d ranks: losing rank %d does not show", ranks, victim)
		}
		// Counting a value twice changes no maximum or minimum.
		if tr.want.Kind != extreme && !shows(func(terms []uint64) []uint64 { return append(terms, terms[victim]) }) {
			t.Errorf("%d ranks: counting rank %d twice does not show", ranks, victim)
		}
	})
}

func TestMovedStaleAndPoisonedDataShow(t *testing.T) {
	eachTrial(t, []int{1, 3, 8, 4096}, func(t *testing.T, tr trial) {
		ranks := len(tr.inputs)
		stale, rawNow, rawStale := Result(1, tr.typ, tr.op, ranks), Raw(2, tr.typ), Raw(1, tr.typ)
		for _, pair := range [][2]Stream{{tr.want, stale}, {rawNow, rawStale}} {
			now := pair[0]
			for name, found := range map[string]func(int64) uint64{
				"shifted by one":   func(i int64) uint64 { return now.At(i + 1) },
				"a swapped block":  func(i int64) uint64 { return now.At(i + 4096) },
				"an index wrapped": func(i int64) uint64 { return now.At(i + 1<<32) },
				"stale":            pair[1].At,
				"poison":           func(i int64) uint64 { return ^now.At(i) & tr.typ.Mask() },
			} {
				wrong, least := 0, 64
				for i := range int64(256) {
					if !now.Accepts(now.At(i), found(i)) {
						wrong++
					}
				}
				if name == "poison" {
					least = 256
				} else if now.Kind != raw && Blind(tr.typ, tr.op, ranks) {
					continue
				}
				if wrong < least {
					t.Errorf("%d ranks, %s: only %d of 256 elements are rejected", ranks, name, wrong)
				}
			}
		}
	})
}

func TestOnlyFloatAveragesHaveATolerance(t *testing.T) {
	eachTrial(t, []int{3, 4}, func(t *testing.T, tr trial) {
		mayRound := tr.op == elem.Avg && tr.typ.Class == elem.Float && len(tr.inputs) == 3
		want := tr.want.At(0)
		if got := tr.want.Accepts(want, want^1); got != mayRound {
			t.Errorf("%d ranks: a flipped lowest bit accepted = %v", len(tr.inputs), got)
		}
	})
}

func TestEitherAverageTakesBothScalesButNoLostRank(t *testing.T) {
	for _, typ := range elem.Types() {
		if typ.Class != elem.Float || typ.Size > 1 {
			continue
		}
		for ranks := 2; ranks <= 1100; ranks++ {
			either, sum := EitherAverage(1, typ, ranks), Result(1, typ, elem.Avg, ranks)
			sum.Factor = 1
			finer, lossShows := halfReciprocal(ranks), false
			for i := range int64(64) {
				total, want := typ.Decode(sum.At(i)), either.At(i)
				if !either.Accepts(want, typ.Encode(total*finer)) {
					t.Fatalf("%s, %d ranks: %v times a half-precision 1/n is rejected", typ, ranks, total)
				}
				lossShows = lossShows || !either.Accepts(want, typ.Encode(total/2*either.Factor))
			}
			if said := either.Blurred() || Blind(typ, elem.Avg, ranks); !lossShows && !said || said && ranks <= 576 {
				t.Errorf("%s, %d ranks: a loss shows: %v; said not to: %v", typ, ranks, lossShows, said)
			}
		}
	}
}
