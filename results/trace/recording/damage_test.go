package recording_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/internal/layout"
	"ncclbench/results/trace/recording/recordingtest"
)

// alike reports whether two operations of different readings are the same.
func alike(a, b recording.Op) bool {
	a.Comm, b.Comm = nil, nil
	return a == b
}

func TestEveryChangedByteIsRefusedCountedOrHarmless(t *testing.T) {
	want := hung(3)
	file := recordingtest.Encode(want)
	random := rand.New(rand.NewPCG(35, 2))
	for at := range file {
		changed := slices.Clone(file)
		changed[at] ^= 1 << random.IntN(8)
		got, err := recording.Read(bytes.NewReader(changed), recording.All)
		if err != nil {
			if at >= len(file)-len(want.Ops)*layout.SlotBytes {
				t.Fatalf("byte %d is in the ring, and must not cost the whole file: %v", at, err)
			}
			continue
		}
		whole := 0
		for _, op := range got.Ops {
			if slices.ContainsFunc(want.Ops, func(wanted recording.Op) bool { return alike(op, wanted) }) {
				whole++
			} else if op.Blind != recording.Damage || op.Open() {
				t.Fatalf("with byte %d changed, an operation is %+v", at, op)
			}
		}
		// A seal that comes to say "being written, in a later lap" is counted as missing.
		counted := max(got.Lost.Damaged, got.Lost.Operations)
		if got.Process != want.Process || counted != int64(len(want.Ops)-whole) {
			t.Fatalf("with byte %d changed, %d operations are whole in %+v", at, whole, got)
		}
	}
}

func TestAPartThatIsBeingWrittenIsNotThere(t *testing.T) {
	file := recordingtest.Encode(hung(3))
	running := layout.Running.Of(file[len(file)-layout.SlotBytes:])
	copy(running, "\x00\x00\x00\x00\x01\x00\x00\x00torn")
	if r := read(t, file, recording.All); r.Ops[3].Stage != recording.Launched || r.Lost.Damaged != 0 {
		t.Errorf("the operation is %+v, and %+v is lost", r.Ops[3], r.Lost)
	}
	// The same from the next lap: the slot was taken while the file was being read.
	running[4] = 2
	if r := read(t, file, recording.All); len(r.Ops) != 3 || r.Lost.Operations != 1 || r.Lost.Damaged != 0 {
		t.Errorf("there are %d operations, and %+v is lost", len(r.Ops), r.Lost)
	}
}

func TestATornStateGivesWayToTheOther(t *testing.T) {
	want := hung(3)
	file := recordingtest.Encode(want)
	areaBytes := (len(file) - layout.StatesAt - len(want.Ops)*layout.SlotBytes) / 2
	first, second := file[layout.StatesAt:][:areaBytes], file[layout.StatesAt+areaBytes:][:areaBytes]
	copy(second, first)
	first[8]++ // its serial
	if got := read(t, file, recording.All); !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v", got)
	}
}

func TestRefusals(t *testing.T) {
	file := recordingtest.Encode(hung(3))
	for size := range len(file) {
		if _, err := recording.Read(bytes.NewReader(file[:size]), recording.All); err == nil ||
			!strings.Contains(err.Error(), "cut short") {
			t.Fatalf("its first %d bytes give %v", size, err)
		}
	}
	file[len(layout.Magic)] = 2
	if _, err := recording.ReadState(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("a later format gives %v", err)
	}
}

// sealAgain makes the checks of a file's header and first state right, and those of its ring's first lap, so that the
// fuzzer's changes get past them.
func sealAgain(file []byte) {
	var header layout.Header
	var state layout.State
	if len(file) < layout.StatesAt+layout.StateBytes {
		return
	}
	seal := func(record []byte, seed uint64) { binary.LittleEndian.PutUint32(record, layout.Check(seed, record)) }
	seal(file[layout.HeaderSealAt:layout.HeaderBytes], 0)
	_, _ = binary.Decode(file, binary.LittleEndian, &header)
	_, _ = binary.Decode(file[layout.StatesAt:], binary.LittleEndian, &state)
	end := layout.StatesAt + layout.StateBytes + int(state.Comms)*layout.CommBytes + int(state.Links)*layout.LinkBytes
	seal(file[layout.StatesAt:min(end, len(file))], 0)
	ring := file[min(layout.StatesAt+2*int(header.AreaBytes), len(file)):]
	for index := range len(ring) / layout.SlotBytes {
		for _, part := range []layout.Part{layout.Call, layout.Launched, layout.Running, layout.Plan, layout.Done} {
			record := part.Of(ring[index*layout.SlotBytes:])
			if lap, _ := layout.Seal(record); lap > 0 {
				seal(record, part.Seed(uint64(lap-1)*uint64(header.Slots)+uint64(index)))
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	wrapped := hung(4)
	wrapped.Lost.Operations = 7
	for _, r := range []*recording.Recording{{}, hung(0), hung(2), wrapped} {
		f.Add(recordingtest.Encode(r), 2, true)
		f.Add(recordingtest.Encode(r), recording.All, false)
	}
	f.Fuzz(func(t *testing.T, file []byte, latest int, sealed bool) {
		file = slices.Clone(file)
		if sealed {
			sealAgain(file)
		}
		_, _ = recording.ReadState(bytes.NewReader(file))
		r, err := recording.Read(bytes.NewReader(file), latest)
		streamed, streamErr := recording.Read(io.MultiReader(bytes.NewReader(file)), latest)
		if err != nil {
			return
		}
		// Only a stream finds that a part which it skips is cut short.
		if streamErr == nil && !reflect.DeepEqual(r, streamed) {
			t.Errorf("seeking gives %+v, and a stream %+v", r, streamed)
		}
		for _, op := range r.Ops {
			inRange := op.Peer >= recording.Unknown && op.Peer < op.Comm.Size && op.Seq >= recording.Unknown
			if !slices.Contains(r.Comms, op.Comm) || !inRange || op.Count < 0 || op.GPUTime < 0 || op.Comm.Waited < 0 {
				t.Errorf("an operation is %+v", op)
			}
		}
	})
}
