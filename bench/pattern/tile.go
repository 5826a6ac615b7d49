package pattern

import (
	"iter"
	"unsafe"
)

// Computing an element takes far longer than reading or writing it. So a stream computes a tile of 1 MiB, and has it
// 256 times before it computes the next. A tile is made of lines, and a line of words, each with one element or more.
//
// Each repeat has a line's words in another order, which is the same on every rank, so a reduction's result is shuffled
// as its inputs are. The orders are such that no shift brings the same data back:
//
//   - Two words that are neighbours in one place are not neighbours in any other.
//   - A word never comes again at the same place of a line, nor in the same repeat. So even a single element meets an
//     unrelated one after a shift by whole lines, by a power of two, or by less than a tile less a line.
const (
	wordBytes = 8
	lineWords = 512
	tileLines = 256
	// Repeats is how often a stream has each tile.
	Repeats = lineWords / 2
	// LineBytes is the length of a line, and TileBytes of a tile.
	LineBytes = lineWords * wordBytes
	TileBytes = tileLines * LineBytes
)

// repeatOf tells which repeat of its tile a line of the stream belongs to.
func repeatOf(line uint64) uint64 { return line / tileLines % Repeats }

// order tells how a repeat arranges a line: at each place it has the tile's word first + place*step, modulo lineWords.
//
// The step is odd, so that every word is used, and is different in each repeat, so that neighbours are. From one repeat
// to the next a place's word moves on by an odd amount, and so does not come round again.
func (s *Stream) order(repeat uint64) (first, step uint64) {
	return repeat * (s.Seed | 1), 2*repeat + 1
}

// tileElement is the index of the first element of the tile's line that a line of the stream repeats.
func (s *Stream) tileElement(line uint64) uint64 {
	inFirstRepeat := line - repeatOf(line)*tileLines
	return inFirstRepeat * LineBytes / uint64(s.Size)
}

// At returns the bits of element i.
func (s *Stream) At(i int64) uint64 {
	at := uint64(i) * uint64(s.Size)
	line, place := at/LineBytes, at%LineBytes/wordBytes
	first, step := s.order(repeatOf(line))
	word := (first + place*step) % lineWords
	return s.element(s.tileElement(line) + (word*wordBytes+at%wordBytes)/uint64(s.Size))
}

// Pieces yields the bytes of count elements from first on, far faster than At would give them. Each piece comes with
// its offset in bytes, and may be changed until the next comes. The pieces are in no order: all repeats of a line come
// together, so that the line is computed once.
func (s *Stream) Pieces(first, count int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		var computed, arranged [lineWords]uint64
		start, length := uint64(first)*uint64(s.Size), count*int64(s.Size)
		// An offset below is that of a line's first byte, which may lie before the first element.
		lead := int64(start % LineBytes)
		for column := -lead; column < min(length, TileBytes-lead); column += LineBytes {
			for offset := column; offset < length; offset += TileBytes {
				line := (start + uint64(offset)) / LineBytes
				from, to := max(0, -offset), min(LineBytes, length-offset)
				repeat, isLast := repeatOf(line), offset+TileBytes >= length
				piece := bytesOf(&arranged)[from:to]
				if repeat == 0 && isLast {
					// The words are in their first order, and will not be needed again.
					s.compute(piece, s.tileElement(line)+uint64(from)/uint64(s.Size))
				} else {
					if repeat == 0 || offset == column {
						s.compute(bytesOf(&computed), s.tileElement(line))
					}
					s.arrange(&arranged, &computed, repeat)
				}
				if !yield(offset+from, piece) {
					return
				}
			}
		}
	}
}

// bytesOf gives the same memory as a line's words.
func bytesOf(words *[lineWords]uint64) []byte { return (*[LineBytes]byte)(unsafe.Pointer(words))[:] }

// arrange puts the words of a tile's line into the order that they have in a repeat.
func (s *Stream) arrange(arranged, computed *[lineWords]uint64, repeat uint64) {
	word, step := s.order(repeat)
	for place := 0; place < lineWords; place += 4 {
		arranged[place] = computed[word%lineWords]
		arranged[place+1] = computed[(word+step)%lineWords]
		arranged[place+2] = computed[(word+2*step)%lineWords]
		arranged[place+3] = computed[(word+3*step)%lineWords]
		word += 4 * step
	}
}
