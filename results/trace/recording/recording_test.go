package recording_test

import (
	"bytes"
	"io"
	"reflect"
	"slices"
	"testing"
	"time"

	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
)

// finished gives a communicator's all-reduce of the given number, which is called at that second and takes 100 us.
func finished(comm *recording.Comm, seq int64) recording.Op {
	at := time.Duration(seq+1) * time.Second
	return recording.Op{
		Comm: comm, Verb: "all_reduce", Type: "float", Count: 256 + seq, Peer: recording.Unknown, Seq: seq, Group: seq,
		Kernel: seq + 1, Stream: 7, Stage: recording.Done, At: [...]time.Duration{at, at + 1, at + 2, at + 3, at + 4, at + 5},
		GPUStart: int64(at), GPUTime: 100 * time.Microsecond, Algorithm: "RING", Protocol: "LL128",
		Channels: 4, InPlace: true,
	}
}

// hung gives a recording with every field set, whose last operation is a send that has run for a minute.
func hung(operations int64) *recording.Recording {
	comm := &recording.Comm{Hash: 0xfeed, Name: "tensor", Rank: 1, Size: 4, Nodes: 2, Created: 1, Transfers: 1}
	r := &recording.Recording{Comms: []*recording.Comm{comm}, Process: recording.Process{
		Host: "node07", PID: 4321, LauncherRank: 9, Started: time.Unix(1_800_000_000, 0).UTC(), Exited: true, ExitCode: 3,
		NCCL: 22809, Interface: 5, Level: recording.Replays, SharesRanks: true, Copied: true,
	}}
	for seq := range operations {
		r.Ops = append(r.Ops, finished(comm, seq))
	}
	send := finished(comm, operations)
	send.Verb, send.Peer, send.Seq, send.Stage = "send", 2, 0, recording.Running
	send.At[recording.Done], send.GPUStart, send.GPUTime = 0, 0, 0
	r.Ops = append(r.Ops, send)
	r.Alive = send.Since() + time.Minute
	r.Lost = recording.Lost{Comms: 1, Events: 2, Relayed: 3}
	comm.Collectives, comm.Finished, comm.LastCall, comm.Progress = operations, operations, send.At[0], send.Since()
	comm.Oldest, comm.Waited = &r.Ops[operations], time.Minute
	comm.Links = []recording.Link{{
		Peer: 2, Send: true, Calls: 1, Steps: 2, Bytes: 3, Wire: 4, Busy: 5, PeerWait: 6, Stalled: 3,
		ForGPU: 7, ForPeer: 8, OnWire: 9, Changed: 10,
	}}
	return r
}

func read(t *testing.T, file []byte, latest int) *recording.Recording {
	t.Helper()
	r, err := recording.Read(bytes.NewReader(file), latest)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	want := hung(5)
	file := recordingtest.Encode(want)
	if got := read(t, file, recording.All); !reflect.DeepEqual(got, want) {
		t.Errorf("read\n%+v\n%+v\nwant\n%+v\n%+v", got, got.Comms[0], want, want.Comms[0])
	}
	state, err := recording.ReadState(bytes.NewReader(file))
	want.Ops = nil
	if err != nil || !reflect.DeepEqual(state, want) || state.Waited() != time.Minute {
		t.Errorf("the state is %+v, %v; want %+v", state, err, want)
	}
}

// A countingReader counts the bytes that are read, and not those that are skipped.
type countingReader struct {
	io.ReadSeeker
	count int
}

func (c *countingReader) Read(into []byte) (int, error) {
	count, err := c.ReadSeeker.Read(into)
	c.count += count
	return count, err
}

func TestOnlyTheLatestAndTheOpenAreRead(t *testing.T) {
	// The ring's end falls before, within and after the operations that are read.
	for _, earlier := range []int64{0, 3, 500} {
		written := hung(999)
		written.Lost.Operations = earlier
		file := recordingtest.Encode(written)
		seeking := &countingReader{ReadSeeker: bytes.NewReader(file)}
		for _, from := range []io.Reader{seeking, io.MultiReader(bytes.NewReader(file))} {
			r, err := recording.Read(from, 10)
			if err != nil || !slices.EqualFunc(r.Ops, written.Ops[990:], alike) || !r.Lost.Earlier ||
				r.Lost.Operations != earlier+990 {
				t.Fatalf("after %d: read %+v, %v", earlier, r, err)
			}
		}
		if seeking.count > 4096 {
			t.Errorf("it read %d bytes", seeking.count)
		}
	}

	written := hung(99)
	other := &recording.Comm{Size: 2, Created: 2}
	written.Comms = append(written.Comms, other)
	written.Ops[5].Comm, written.Ops[5].Stage = other, recording.Connecting
	if r := read(t, recordingtest.Encode(written), 10); len(r.Ops) != 11 || r.Comms[1].Oldest != &r.Ops[0] {
		t.Errorf("it has %d operations, and the oldest open one is %+v", len(r.Ops), r.Comms[1].Oldest)
	}
}

func TestTimesOfALaterKernelAreDropped(t *testing.T) {
	written := hung(5)
	written.Ops[1].GPUStart = written.Ops[4].GPUStart
	for i, op := range read(t, recordingtest.Encode(written), recording.All).Ops[:5] {
		if (op.GPUTime == 0) != (i == 1) {
			t.Errorf("operation %d took %v", i, op.GPUTime)
		}
	}
}

func TestNamesCannotSteerATerminal(t *testing.T) {
	written := hung(0)
	written.Host, written.Comms[0].Name = "node\x1b[2J", "a\nb"
	if r := read(t, recordingtest.Encode(written), 0); r.Host != "node?[2J" || r.Comms[0].Name != "a?b" {
		t.Errorf("the names are %q and %q", r.Host, r.Comms[0].Name)
	}
}
