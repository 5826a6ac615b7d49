package standin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbench/results"
	"ncclbench/results/trace/recording"
)

// healthyOp gives the job's operation of a number under "transfers=0", with no times.
func healthyOp(comm *recording.Comm, number int64) recording.Op {
	return recording.Op{
		Comm: comm, Verb: "all_reduce", Type: "float", Count: 1024 + number, Peer: recording.Unknown, Seq: number,
		Group: number, Kernel: number + 1, Stage: recording.Done, Algorithm: "RING", Protocol: "LL", Channels: 2,
		InPlace: true,
	}
}

func withoutTimes(op recording.Op) recording.Op {
	op.At, op.GPUStart, op.GPUTime, op.Stream = [len(op.At)]time.Duration{}, 0, 0, 0
	return op
}

func TestHealthyJobOnEveryInterface(t *testing.T) {
	t.Parallel()
	for version, nccl := range map[int]results.Version{4: 22707, 5: 22809, 6: 23007, 7: 23203} {
		for _, mode := range []string{"", copied, "nonblocking=1 fork=1 relay=1"} {
			t.Run(fmt.Sprint(version, " ", mode), func(t *testing.T) {
				t.Parallel()
				job := play(t, fmt.Sprintf("interface=%d ranks=2 per_host=1 network=1 %s", version, mode))
				if job.failed || job.said != "" || len(job.ranks) != 2 {
					t.Fatalf("the job left %+v", job)
				}
				for rank, r := range job.ranks {
					if r.Host != fmt.Sprint("node", rank) || r.LauncherRank != rank || r.NCCL != nccl ||
						r.Interface != version || !r.Exited || r.ExitCode != 0 || mode == copied && !r.Copied {
						t.Errorf("rank %d is %+v", rank, r.Process)
					}
					checkHealthy(t, r, rank, strings.Contains(mode, "relay"))
				}
			})
		}
	}
}

func checkHealthy(t *testing.T, r *recording.Recording, rank int, relays bool) {
	const operations, stepBytes = 20, 1 << 16
	var lost recording.Lost
	if relays {
		lost.Relayed = operations
	}
	c := r.Comms[0]
	if len(r.Ops) != operations || r.Lost != lost || len(c.Links) != 2 {
		t.Fatalf("it has %d operations and %d links, and lost %+v", len(r.Ops), len(c.Links), r.Lost)
	}
	if c.Hash != 4660 || c.Rank != rank || c.Size != 2 || c.Nodes != 2 || c.Collectives != operations ||
		c.Finished != operations || c.Closed <= c.Progress || c.Waited != 0 || c.Oldest != nil || c.MayStillRun {
		t.Errorf("the communicator is %+v", c)
	}
	for i, op := range r.Ops {
		seen := slices.DeleteFunc(slices.Clone(op.At[:]), func(at time.Duration) bool { return at == 0 })
		if withoutTimes(op) != healthyOp(c, int64(i)) || op.GPUTime <= 0 || !slices.IsSorted(seen) ||
			r.SeesCalls() && len(seen) != len(op.At) {
			t.Errorf("operation %d is %+v", i, op)
		}
	}
	for i, link := range c.Links {
		// The job holds each send on the wire for 100 us.
		if link.Peer != 1-rank || link.Send != (i == 1) || link.Steps != operations || link.Waits() ||
			link.Bytes != operations*stepBytes || link.Busy < operations*100*time.Microsecond {
			t.Errorf("link %d is %+v", i, link)
		}
	}
}

// summary describes a rank's last operation and what its first communicator waits for.
func summary(r *recording.Recording) string {
	op, c := lastOp(r), r.Comms[0]
	words := fmt.Sprintf("%s %d #%d %v", op.Verb, op.Count, op.Seq, op.Stage)
	add := func(holds bool, word string) {
		if holds {
			words += " " + word
		}
	}
	add(op.Replay > 0, fmt.Sprint("replay ", op.Replay))
	add(op.MayStillRun && c.MayStillRun, "unproven")
	add(op.MaybeAborted, "aborted")
	add(op.OnNetwork, "on-network")
	add(c.Waited >= time.Minute, "waited")
	for _, link := range c.Links {
		add(link.Waits(), fmt.Sprintf("%d/%d/%d", link.ForGPU, link.ForPeer, link.OnWire))
	}
	return words
}

func TestWhatEachHangLeaves(t *testing.T) {
	t.Parallel()
	const waiting, before = "all_reduce 1034 #10 running waited", "all_reduce 1033 #9 done"
	for _, c := range []struct{ job, innocent, culprit string }{
		{"fault=absent", waiting, before},
		{"fault=absent " + copied, waiting, before},
		{"fault=exit", waiting, before},
		{"fault=absent interface=4", waiting, before},
		{"fault=other", waiting, "all_gather 1034 #10 running waited"},
		{"fault=size", waiting, "all_reduce 2068 #10 running waited"},
		{"fault=group", waiting, "all_reduce 1034 #10 called waited"},
		{"fault=connecting", "all_reduce 1034 #10 connecting waited", before},
		{"fault=connecting nonblocking=1 at=1", "all_reduce 1025 #1 connecting waited", "all_reduce 1024 #0 done"},
		{"fault=launch", waiting, "all_reduce 1034 #10 launching waited"},
		{"fault=queued", waiting, "all_reduce 1034 #10 launched waited"},
		{"fault=absent abort=1", "all_reduce 1034 #10 done aborted", before},
		{"fault=absent graph=4 " + replays, "all_reduce 1028 #4 running replay 4 waited",
			"all_reduce 1029 #5 done replay 3"},
		{"fault=silent network=1", "all_reduce 1034 #10 running on-network waited 0/1/0",
			"all_reduce 1034 #10 running on-network waited 0/1/0 0/0/1"},
		{"fault=absent partial=9", waiting, before},
		// NCCL reports the end of these too soon. Only the network shows that they have not ended.
		{"fault=absent tree=1", "all_reduce 1034 #10 done unproven", before + " unproven"},
		{"fault=absent transfers=1 at=9", "recv 1033 #4 done unproven", "all_reduce 1032 #4 done"},
		{"fault=absent transfers=1 at=9 network=1", "recv 1033 #4 running on-network waited 0/1/0 0/1/0",
			"all_reduce 1032 #4 done"},
		{"fault=queued transfers=1 at=9 nested=1", "recv 1033 #4 done unproven", "recv 1033 #4 launched waited"},
		{"fault=connecting transfers=1 at=9 nested=1", "recv 1033 #-1 connecting waited", "all_reduce 1032 #4 done"},
		{"fault=absent graph=4 network=1", "all_reduce 1028 #4 launched replay 4 on-network waited 0/1/0 0/1/0",
			"all_reduce 1029 #5 launched replay 3"},
	} {
		t.Run(c.job, func(t *testing.T) {
			t.Parallel()
			job := play(t, "ranks=2 waited=60 hold=0 "+c.job)
			for rank, want := range []string{c.innocent, c.culprit} {
				if got := summary(job.ranks[rank]); got != want {
					t.Errorf("rank %d ends with %q, want %q", rank, got, want)
				}
			}
		})
	}
}

// In most of these jobs, NCCL reports an end for the hung operation. That must not be believed.
func TestKernelEventsAreUsedOnlyWhereTheyAreRight(t *testing.T) {
	t.Parallel()
	for job, want := range map[string]recording.Blindness{
		calls:                     recording.LevelCalls,
		"graph=4 plain=10":        recording.AfterCapture,
		"override=3":              recording.Overridden,
		"partial=3":               recording.Followed,
		"hidden=10":               recording.Hidden,
		"hidden=5":                recording.Followed,
		"broadcast=3 interface=5": recording.Followed,
		"broadcast=3 interface=7": recording.AfterBroadcast,
		"broadcast=3 interface=7 NCCL_ALLGATHERV_ENABLE=0": recording.Followed,
		"self=3 interface=4":                     recording.AfterSelfSend,
		"self=3 interface=6":                     recording.AfterSelfSend,
		"self=3 interface=7":                     recording.Followed,
		"graph=4 plain=7 interface=6 " + replays: recording.OutOfStep,
		"graph=4 plain=7 interface=7 " + replays: recording.Followed,
	} {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			r := play(t, "ranks=2 fault=absent hold=0 "+job).ranks[0]
			stage := recording.Launched
			if want == recording.Followed {
				stage = recording.Running
			}
			if op := lastOp(r); op.Blind != want || op.Stage != stage {
				t.Errorf("the hung operation is %v and %q, want %v and %q", op.Stage, op.Blind, stage, want)
			}
			for _, op := range r.Ops[:len(r.Ops)-1] {
				if op.Open() {
					t.Errorf("a finished operation is open: %+v", op)
				}
			}
		})
	}
}

// With no network, the stand-in plans a graph at each replay only if it has kernel events, as NCCL does.
func TestKernelEventsEndAtTheFirstCapture(t *testing.T) {
	for _, c := range []struct {
		job, says     string
		first, second int
	}{
		{"", "", 8, 0},
		{calls, "", 0, 0},
		{replays, "", 8, 8},
		{replays + " threads=1", "stays at level kernels", 8, 0},
		{replays + " threads=1 interface=4", "are not followed on the GPU", 0, 0},
	} {
		job := play(t, "ranks=2 graph=4 "+c.job)
		r := job.ranks[0]
		replayed := map[int64]int{}
		for _, op := range r.Ops {
			if op.Replay > 0 {
				replayed[op.Seq]++
			}
		}
		// Of two threads, the second to capture may already have no kernel events.
		if replayed[4] < c.first || replayed[4] > c.first*len(r.Comms) || replayed[5] != c.second ||
			!strings.Contains(job.said, c.says) || strings.Count(job.said, "\n") != min(len(c.says), 1) {
			t.Errorf("%s: the replays seen are %v, and it said %q", c.job, replayed, job.said)
		}
	}
}

func TestGraphsSpoilTheCountsOfInterface4WithoutKernelEvents(t *testing.T) {
	for job, want := range map[string]bool{calls: false, "graph=4": false, "graph=4 " + calls: true} {
		if c := play(t, "ranks=2 interface=4 "+job).ranks[0].Comms[0]; c.Miscounted != want {
			t.Errorf("%s: the communicator is %+v", job, c)
		}
	}
}

func TestTransfersAreNumberedForEachPeer(t *testing.T) {
	for _, job := range []string{"ranks=3 transfers=1", "ranks=3 transfers=1 nested=1"} {
		t.Run(job, func(t *testing.T) { checkTransfers(t, play(t, job).ranks[0]) })
	}
}

// checkTransfers wants each send in one group with the receive after it, and both followed to their ends.
func checkTransfers(t *testing.T, r *recording.Recording) {
	next := map[string]int64{}
	for i, op := range r.Ops {
		if !op.IsPointToPoint() {
			continue
		}
		peer := map[string]int{"send": 1, "recv": 2}[op.Verb]
		isGrouped := op.Group == r.Ops[i-1].Group
		if op.Seq != next[op.Verb] || op.Peer != peer || isGrouped != (op.Verb == "recv") || op.Stage != recording.Done {
			t.Errorf("operation %d is %+v", i, op)
		}
		next[op.Verb]++
	}
	if c := r.Comms[0]; c.Transfers != 20 || c.Collectives != 10 || c.Links[0].Calls != 10 || c.Links[1].Calls != 10 {
		t.Errorf("the communicator is %+v", c)
	}
}

func TestAHungOperationOutlastsTheRing(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"", copied} {
		r := play(t, "ranks=2 fault=absent waited=60 meanwhile=3000 "+mode).ranks[0]
		hung := r.Comms[0].Oldest
		if hung == nil || hung.Seq != 10 || hung.Stage != recording.Running || r.Waited() < time.Minute {
			t.Fatalf("the oldest open operation is %+v", hung)
		}
		if !r.Lost.Earlier || r.Lost.Operations+int64(len(r.Ops)) != 3011 || len(r.Ops) != 256 || lastOp(r).Seq != 2999 {
			t.Errorf("it has %d operations, and lost %+v", len(r.Ops), r.Lost)
		}
	}
}

func TestClosedCommunicatorsMakeRoom(t *testing.T) {
	t.Parallel()
	r := play(t, "ranks=1 comms=1030").ranks[0]
	last := r.Comms[len(r.Comms)-1]
	if len(r.Comms) != 1024 || r.Lost.Comms != 6 || last.Hash != 4660 || last.Finished != 20 {
		t.Errorf("it has %d communicators, lost %+v, and the last is %+v", len(r.Comms), r.Lost, last)
	}
}
