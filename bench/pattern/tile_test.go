package pattern

import (
	"math/rand/v2"
	"testing"

	"ncclbench/bench/elem"
)

// tileSpan is how many bytes of a stream one tile and its repeats take.
const tileSpan = Repeats * TileBytes

func TestPiecesEqualAt(t *testing.T) {
	eachTrial(t, []int{5}, func(t *testing.T, tr trial) {
		size := tr.typ.Size
		for _, s := range []Stream{tr.want, tr.inputs[2], Raw(1, tr.typ)} {
			// A run lies in a tile's first repeat or its last, or passes on to the next tile. Some meet a line again.
			count := 1 + tr.random.Int64N(3*LineBytes)/size
			if tr.op == elem.Sum {
				count += tr.random.Int64N(3*TileBytes) / size
			}
			first := 16*tileSpan/size + count - tr.random.Int64N(3*count)
			got := make([]byte, count*size)
			var yielded int
			for offset, piece := range s.Pieces(first, count) {
				yielded += copy(got[offset:offset+int64(len(piece))], piece)
				clear(piece) // as a caller may
			}
			if yielded != len(got) {
				t.Fatalf("%+v: %d bytes came, want %d", s, yielded, len(got))
			}
			for i := int64(0); i < count; i += 1 + tr.random.Int64N(1+count/1000) {
				if found, want := tr.typ.Load(got, i), s.At(first+i); found != want {
					t.Fatalf("%+v: element %d from %d on is %#x, want %#x", s, i, first, found, want)
				}
			}
		}
	})
}

// TestNoShiftBringsWordsBack goes through every place at which a tile has a given line, and so through all the shifts
// that could hide. Each word of a stream of 64-bit hashes is unlike any other, unless it is a repeat.
func TestNoShiftBringsWordsBack(t *testing.T) {
	typ, _ := elem.Lookup("uint64")
	random := rand.New(rand.NewPCG(2, 2))
	for range 3 {
		s, line := Raw(random.Uint64(), typ), random.Int64N(tileLines)
		neighbours, atPlace, words := map[[2]uint64]bool{}, map[[2]uint64]bool{}, map[uint64]int{}
		once := func(seen map[[2]uint64]bool, key [2]uint64, what string) {
			if seen[key] {
				t.Fatalf("seed %#x, line %d: %s", s.Seed, line, what)
			}
			seen[key] = true
		}
		// The last round is the next tile's first repeat, which must have new words.
		for repeat := range int64(Repeats + 1) {
			for place := range int64(lineWords) {
				i := (repeat*tileLines+line)*lineWords + place
				once(neighbours, [2]uint64{s.At(i), s.At(i + 1)}, "two words are neighbours twice")
				once(atPlace, [2]uint64{s.At(i), uint64(place)}, "a word comes twice at one place")
				words[s.At(i)]++
			}
		}
		if len(words) != 2*lineWords {
			t.Errorf("two tiles have %d words in a line, want %d", len(words), 2*lineWords)
		}
	}
}

func TestARepeatHasNoWordTwice(t *testing.T) {
	typ, _ := elem.Lookup("uint64")
	s, words := Raw(3, typ), map[uint64]bool{}
	for i := range int64(TileBytes / wordBytes) {
		words[s.At(77*TileBytes/wordBytes+i)] = true
	}
	if len(words) != TileBytes/wordBytes {
		t.Errorf("it has only %d different words", len(words))
	}
}

// shifts lists distances in bytes that a fault is likely to move data by, or that a tile is likely to hide.
func shifts(random *rand.Rand, size int64) (list []int64) {
	for shift := size; shift <= 1<<40; shift *= 2 {
		list = append(list, shift)
	}
	for _, length := range []int64{LineBytes, TileBytes, tileSpan} {
		multiple := length * (2 + random.Int64N(Repeats-2))
		list = append(list, length+size, length-size, 3*length, multiple, multiple+wordBytes)
	}
	return list
}

// hiddenShift gives a shift, in bytes, that takes the word at a byte of the stream to one of its repeats.
func hiddenShift(s *Stream, random *rand.Rand, at int64) int64 {
	line := uint64(at / LineBytes)
	first, step := s.order(repeatOf(line))
	word := (first + uint64(at%LineBytes/wordBytes)*step) % lineWords
	later := 1 + random.Uint64N(Repeats-1-repeatOf(line))
	first, step = s.order(repeatOf(line) + later)
	var place int64
	for (first+uint64(place)*step)%lineWords != word {
		place++
	}
	return int64(later)*TileBytes + place*wordBytes - at%LineBytes
}

// A shift is also what a swapped or doubled block amounts to: data that belongs elsewhere.
func TestEveryShiftShows(t *testing.T) {
	const window = 64 // elements
	eachTrial(t, []int{1, 2, 3, 8, 60, 1000, 4096}, func(t *testing.T, tr trial) {
		ranks, size := len(tr.inputs), tr.typ.Size
		for _, s := range []Stream{tr.want, Raw(tr.random.Uint64(), tr.typ)} {
			if s.Kind != raw && Blind(tr.typ, tr.op, ranks) {
				continue
			}
			at := tr.random.Int64N(tileSpan-TileBytes) &^ (wordBytes - 1)
			for _, shift := range append(shifts(tr.random, size), hiddenShift(&s, tr.random, at)) {
				wrong := 0
				for i := at / size; i < at/size+window; i++ {
					if !s.Accepts(s.At(i), s.At(i+shift/size)) {
						wrong++
					}
				}
				if wrong < window/8 {
					t.Errorf("%d ranks: a shift of %d bytes at %d spoils %d of %d elements", ranks, shift, at, wrong, window)
				}
			}
		}
	})
}

// One rank's input is shifted or stale, and the others are right. A rank cannot show where it has no say, so this keeps
// to few ranks.
func TestOneRanksMisplacedInputShows(t *testing.T) {
	eachTrial(t, []int{2, 3, 8}, func(t *testing.T, tr trial) {
		ranks, size := len(tr.inputs), tr.typ.Size
		victim := tr.random.IntN(ranks)
		at := tr.random.Int64N(tileSpan-TileBytes) &^ (wordBytes - 1)
		shows := func(from Stream, shift int64) bool {
			for i := at / size; i < at/size+256; i++ {
				terms := tr.terms(i)
				terms[victim] = tr.typ.Prepare(tr.op, victim, ranks, from.At(i+shift/size))
				if !tr.accepted(i, terms) {
					return true
				}
			}
			return false
		}
		for _, shift := range append(shifts(tr.random, size), hiddenShift(&tr.want, tr.random, at)) {
			if !shows(tr.inputs[victim], shift) {
				t.Errorf("%d ranks: a shift of %d bytes in rank %d's input does not show", ranks, shift, victim)
			}
		}
		if !shows(Input(1, tr.typ, tr.op, ranks, victim), 0) {
			t.Errorf("%d ranks: stale input of rank %d does not show", ranks, victim)
		}
	})
}
