package recording

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"ncclbench/results"
	"ncclbench/results/trace/recording/internal/layout"
)

// All asks Read for every operation in the file.
const All = MostOperations

// mostRanks bounds a communicator's size and a launcher's rank.
const mostRanks = 1 << 20

// mostAreaBytes is the room that the largest state needs.
const mostAreaBytes = layout.StateBytes + layout.MostComms*layout.CommBytes + layout.MostLinks*layout.LinkBytes

var (
	errCutShort = errors.New("the recording is cut short: copy it again")
	errHeader   = errors.New("the recording's header is damaged")
	errState    = errors.New("the recording's table of communicators is damaged, or was read in mid-write")
)

// Is reports whether a file that starts with these bytes is a recording. It needs 8 of them.
func Is(start []byte) bool { return bytes.HasPrefix(start, []byte(layout.Magic)) }

// ReadState reads all of a recording but its Ops, as of Process.Alive. That takes a few small reads if from can seek.
func ReadState(from io.Reader) (*Recording, error) {
	f, err := open(from)
	if err != nil {
		return nil, err
	}
	for _, comm := range f.comms {
		if comm.oldest != nil && comm.oldest.Open() {
			comm.Oldest = &comm.oldest.Op
		}
		comm.setWaited(f.Alive)
	}
	return f.Recording, nil
}

// Read reads a recording with about its latest operations, or with All, and with any earlier ones that are open. It
// skips the rest by seeking, if from can seek. A file that is cut short or whose tables are damaged is an error; damage
// in the ring is counted in Lost.
func Read(from io.Reader, latest int) (*Recording, error) {
	f, err := open(from)
	if err != nil {
		return nil, err
	}
	if err := f.readRing(uint64(max(latest, 0))); err != nil {
		return nil, err
	}
	return f.Recording, nil
}

// A file is a recording that is being read, always forwards.
type file struct {
	*Recording
	from   io.Reader
	offset int64

	header layout.Header
	state  layout.State
	// taken counts the slots that were taken when the reading began. It may be later than the state.
	taken uint64
	comms map[uint32]*comm
	// onNetwork has the numbers of the operations that are OnNetwork, each with its communicator.
	onNetwork map[uint64]*comm
}

// A comm is a Comm with what only the reader needs.
type comm struct {
	*Comm
	endedKernels int64
	// oldest is the state's copy of the oldest open operation, or nil.
	oldest *numberedOp
}

// readAt fills buffer from an offset that is not behind the last read.
func (f *file) readAt(buffer []byte, offset int64) error {
	err := f.skip(offset - f.offset)
	if err == nil {
		_, err = io.ReadFull(f.from, buffer)
	}
	f.offset = offset + int64(len(buffer))
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

func (f *file) skip(count int64) error {
	if count == 0 {
		return nil
	}
	// A pipe is an io.Seeker too, but fails to seek.
	if seeker, ok := f.from.(io.Seeker); ok {
		if _, err := seeker.Seek(count, io.SeekCurrent); err == nil {
			return nil
		}
	}
	_, err := io.CopyN(io.Discard, f.from, count)
	return err
}

// open reads what comes before the ring.
func open(from io.Reader) (*file, error) {
	f := &file{Recording: &Recording{}, from: from, comms: map[uint32]*comm{}, onNetwork: map[uint64]*comm{}}
	if err := f.readHeader(); err != nil {
		return nil, err
	}
	var newest []byte
	for side := range int64(2) {
		state, entries, err := f.readArea(layout.StatesAt + side*int64(f.header.AreaBytes))
		if err != nil {
			return nil, err
		}
		if state.Serial > f.state.Serial {
			f.state, newest = state, entries
		}
	}
	if f.state.Serial == 0 {
		return nil, errState
	}
	return f, f.decodeState(newest)
}

func (f *file) readHeader() error {
	start := make([]byte, layout.StatesAt)
	err := f.readAt(start, 0)
	switch {
	case err != nil:
		return err
	case !Is(start):
		return errors.New("it is not a recording")
	}
	h := &f.header
	decode(start, h)
	if h.Version != layout.Version {
		return fmt.Errorf("the recording has format %d, and this ncclbench reads format %d: "+
			"read it with the version that recorded it", h.Version, layout.Version)
	}
	sealed := uint32(h.Seal) == layout.Check(0, start[layout.HeaderSealAt:layout.HeaderBytes])
	fits := h.Slots > 0 && h.Slots <= MostOperations && h.AreaBytes >= layout.StateBytes && h.AreaBytes <= 2*mostAreaBytes
	if !sealed || !fits {
		return errHeader
	}
	f.taken = binary.LittleEndian.Uint64(start[layout.TakenAt:])
	f.Process = Process{
		Host: text(h.Host[:]), PID: int(h.PID), LauncherRank: rankWithin(h.LauncherRank, mostRanks),
		Started: time.Unix(0, h.Started).UTC(), NCCL: results.Version(h.NCCL), Interface: int(h.Interface),
		Level: Level(h.Level), Copied: h.Copied != 0,
	}
	return nil
}

// readArea reads one of the two states, and the bytes of its entries. A state that is not whole has Serial 0.
func (f *file) readArea(offset int64) (layout.State, []byte, error) {
	var state layout.State
	record := make([]byte, layout.StateBytes)
	if err := f.readAt(record, offset); err != nil {
		return state, nil, err
	}
	decode(record, &state)
	size := layout.StateBytes + int64(state.Comms)*layout.CommBytes + int64(state.Links)*layout.LinkBytes
	if size > int64(f.header.AreaBytes) {
		return layout.State{}, nil, nil
	}
	record = append(record, make([]byte, size-layout.StateBytes)...)
	if err := f.readAt(record[layout.StateBytes:], f.offset); err != nil {
		return state, nil, err
	}
	if uint32(state.Seal) != layout.Check(0, record) {
		return layout.State{}, nil, nil
	}
	return state, record[layout.StateBytes:], nil
}

func (f *file) decodeState(entries []byte) error {
	s := &f.state
	f.Alive = duration(s.Alive)
	f.Exited, f.ExitCode, f.SharesRanks = s.Exited != 0, int(s.ExitCode), s.SharesRanks != 0
	f.Lost = Lost{Comms: count(s.LostComms), Events: count(s.LostEvents), Relayed: count(s.Relayed)}
	for range s.Comms {
		var entry layout.Comm
		entries = decode(entries, &entry)
		if entry.Size > mostRanks || rankWithin(entry.Rank, int(entry.Size)) == Unknown || f.comms[entry.ID] != nil {
			return errState
		}
		f.addComm(&entry)
	}
	for range s.Links {
		var entry layout.Link
		entries = decode(entries, &entry)
		if comm := f.comms[entry.Comm]; comm != nil && rankWithin(entry.Peer, comm.Size) != Unknown {
			comm.Links = append(comm.Links, linkOf(&entry))
			f.onNetwork[entry.WaitingOp] = comm
		}
	}
	slices.SortStableFunc(f.Comms, func(a, b *Comm) int { return cmp.Compare(a.Created, b.Created) })
	for _, comm := range f.Comms {
		slices.SortFunc(comm.Links, compareLinks)
	}
	return nil
}

func (f *file) addComm(e *layout.Comm) {
	added := &comm{endedKernels: count(e.EndedKernels), Comm: &Comm{
		Hash: e.Hash, Name: text(e.Name[:]), Rank: int(e.Rank), Size: int(e.Size), Nodes: int(e.Nodes),
		Created: duration(e.Created), Closed: duration(e.Closed),
		LastCall: duration(e.LastCall), Progress: duration(e.Progress),
		Collectives: count(e.Collectives), Finished: count(e.Finished), Transfers: count(e.Transfers),
		Captures: count(e.Captures), Replayed: count(e.Replayed),
		Miscounted: e.Miscounted != 0, MayStillRun: e.MayStillRun != 0, Blind: min(Blindness(e.Blind), Damage),
	}}
	f.comms[e.ID] = added
	f.Comms = append(f.Comms, added.Comm)
	if op, found := f.decodeSlot(e.Oldest[:], e.OldestNumber); found == whole && op.comm == added {
		added.oldest = &op
	}
}

func linkOf(e *layout.Link) Link {
	return Link{
		Peer: int(e.Peer), Send: e.Send != 0, Calls: count(e.Calls), Steps: count(e.Steps), Bytes: count(e.Bytes),
		Wire: duration(e.Wire), Busy: duration(e.Busy), PeerWait: duration(e.PeerWait), Changed: duration(e.Changed),
		ForGPU: int(e.ForGPU), ForPeer: int(e.ForPeer), OnWire: int(e.OnWire), Stalled: duration(e.Stalled),
	}
}

func compareLinks(a, b Link) int {
	switch {
	case a.Peer != b.Peer || a.Send == b.Send:
		return cmp.Compare(a.Peer, b.Peer)
	case a.Send:
		return 1
	}
	return -1
}

// decode fills a structure of package layout from bytes that are known to be enough, and returns the rest of them.
func decode(from []byte, into any) []byte {
	used, _ := binary.Decode(from, binary.LittleEndian, into)
	return from[used:]
}

// text gives a string that ends at its first zero byte, with nothing that a terminal would act on.
func text(field []byte) string {
	field, _, _ = bytes.Cut(field, []byte{0})
	printable := func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}
	return results.MaskSecrets(strings.Map(printable, string(field)))
}

// count limits a number so that sums of a few cannot overflow.
func count(stored uint64) int64 { return int64(min(stored, 1<<60)) }

func duration(nanoseconds uint64) time.Duration { return time.Duration(count(nanoseconds)) }

func rankWithin(rank int32, size int) int {
	if rank < 0 || int(rank) >= size {
		return Unknown
	}
	return int(rank)
}
