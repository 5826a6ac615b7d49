package recording_test

import (
	"bytes"
	"reflect"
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
		GPUStart: int64(at), GPUTime: 100 * time.Microsecond, Algorithm: "RING", Protocol: "LL128", Channels: 4, InPlace: true,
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
		Peer: 2, Send: true, Calls: 1, Steps: 2, Bytes: 3, Wire: 4, Busy: 5, PeerWait: 6, Stalled: 3, ForGPU: 7, ForPeer: 8, OnWire: 9,
		Changed: 10,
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
