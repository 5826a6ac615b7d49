package diagnosis_test

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/export"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/tracetest"
)

const (
	called     = recording.Called
	connecting = recording.Connecting
	launched   = recording.Launched
	running    = recording.Running
	ended      = recording.Done
	soon       = 100 * time.Millisecond
)

func fourRecorded() *recordedJob { return newRecordedJob(rand.New(rand.NewPCG(1, 35)), 4, 10) }

func textOf(t *testing.T, d *diagnosis.Diagnosis) string {
	t.Helper()
	var text bytes.Buffer
	if err := export.WriteAnswer(&text, export.Table, d.Answer()); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// withoutRank2 has all but rank 2 wait in an all-reduce.
func withoutRank2(j *recordedJob) { j.call(world, "all_reduce", running, 0, 1, 3) }

// endEarly has some ranks call an all-reduce whose end NCCL reports before its peers have come.
func endEarly(j *recordedJob, ranks ...int) {
	for _, rank := range ranks {
		op := j.call(world, "all_reduce", ended, rank)
		op.Algorithm = "TREE"
	}
}

func onNCCL227(j *recordedJob) {
	for _, r := range j.ranks {
		r.Interface = 4
	}
}

// A recordedCase is a job of four ranks. says is in its first line, and then has what a later line says after a "|".
type recordedCase struct {
	name     string
	plant    func(j *recordedJob)
	kind     string
	culprits []int
	says     string
}

func (c recordedCase) check(t *testing.T, verdict answer.Verdict) {
	j := fourRecorded()
	c.plant(j)
	d := j.files("job").diagnose(t, diagnosis.Options{})
	text := textOf(t, d)
	t.Log("\n" + text)
	first, later, _ := strings.Cut(c.says, "|")
	kind := ""
	if len(d.Findings) > 0 {
		kind = d.Findings[0].Kind
	}
	if d.Verdict != verdict || kind != c.kind || !slices.Equal(d.Culprits, c.culprits) ||
		!strings.Contains(d.Summary, first) || !strings.Contains(text, later) {
		t.Errorf("got %s, %q, %v; want %s, %q, %v, saying %q", d.Verdict, kind, d.Culprits, verdict, c.kind, c.culprits, c.says)
	}
}

func TestRecordedFaults(t *testing.T) {
	for _, c := range []recordedCase{
		{"never called", withoutRank2, "never-arrived", []int{2}, "rank 2 has not called all_reduce #11|rank 2 is pid 102 on node1"},
		{"never called, until the others aborted", func(j *recordedJob) { withoutRank2(j); j.abort(time.Minute, 0, 1, 3) },
			"never-arrived", []int{2}, "rank 2 never called all_reduce #11"},
		{"never called, and was killed a little sooner", func(j *recordedJob) { withoutRank2(j); j.stop(50*time.Second, 2) },
			"never-arrived", []int{2}, "ranks 0-1, 3 have waited 60 s"},
		{"never called, through another group", func(j *recordedJob) {
			j.call(pair, "all_gather", ended, 0, 1)
			j.call(pair, "all_gather", running, 3)
			j.call(world, "all_reduce", running, 0, 1)
			j.call(world, "all_reduce", launched, 3)
		}, "never-arrived", []int{2}, "rank 2 has not called|ranks 0-1, 3 are waiting, directly or through others"},
		{"never called, with no kernels seen", func(j *recordedJob) { j.blindFrom(recording.LevelCalls); j.steps(2); withoutRank2(j) },
			"never-arrived", []int{2}, "has not called all_reduce #13|because the level was calls"},
		{"never called, after a capture", func(j *recordedJob) { j.blindFrom(recording.AfterCapture); j.capture(); withoutRank2(j) },
			"never-arrived", []int{2}, "has not called all_reduce #12"},
		{"never launched, on NCCL 2.27", func(j *recordedJob) { onNCCL227(j); withoutRank2(j) },
			"never-arrived", []int{2}, "has not launched all_reduce #11"},
		{"another collective", func(j *recordedJob) { withoutRank2(j); j.call(world, "all_gather", running, 2) },
			"mismatch", []int{2}, "rank 2 called another collective"},
		{"another size", func(j *recordedJob) { withoutRank2(j); j.call(world, "all_reduce", running, 2).Count = 8 },
			"mismatch", []int{2}, "rank 2 called another size"},
		{"another type, with no hang", func(j *recordedJob) { j.call(world, "all_reduce", ended, 0, 1, 3, 2).Type = "int32" },
			"mismatch", []int{2}, "rank 2 called another type|the results are wrong"},
		{"another root", func(j *recordedJob) {
			for rank, root := range []int{0, 0, 1, 0} {
				j.call(world, "broadcast", running, rank).Peer = root
			}
		}, "mismatch", []int{2}, "rank 2 called another root"},
		{"left connecting", func(j *recordedJob) { j.call(world, "all_reduce", connecting, 0, 1, 3) },
			"never-arrived", []int{2}, "ranks 0-1, 3 have been stuck connecting for 60 s"},
		{"all connecting", func(j *recordedJob) { j.call(world, "all_reduce", connecting, j.all()...) },
			"connecting", nil, "ranks 0-3 have been stuck connecting"},
		{"a group never closed", func(j *recordedJob) { withoutRank2(j); j.call(world, "all_reduce", called, 2) },
			"open-group", []int{2}, "rank 2 has not closed the group that holds all_reduce #11"},
		{"a group that none closed", func(j *recordedJob) { j.call(world, "all_reduce", called, j.all()...) },
			"open-group", []int{0, 1, 2, 3}, "has been open for 60 s"},
		{"queued", func(j *recordedJob) { withoutRank2(j); j.call(world, "all_reduce", launched, 2) },
			"stalled", []int{2}, "queued behind other work on the GPU"},
		{"dead", func(j *recordedJob) { j.stop(soon, 2); withoutRank2(j) }, "dead", []int{2}, "rank 2 is dead or frozen"},
		{"dead in the collective", func(j *recordedJob) { j.call(world, "all_reduce", running, j.all()...); j.stop(soon, 2) },
			"dead", []int{2}, "rank 2 is dead or frozen"},
		{"dead, with its last records lost", func(j *recordedJob) {
			j.asOf(2, j.now-soon/2)
			j.ranks[2].Copied = true
			withoutRank2(j)
		}, "dead", []int{2}, "rank 2 is dead or frozen"},
		{"exited early", func(j *recordedJob) { j.exit(soon, 0, 2); withoutRank2(j) }, "dead", []int{2}, "exited early, with status 0"},
		{"exited early, and the others were killed", func(j *recordedJob) { j.exit(soon, 0, 2); withoutRank2(j); j.stop(2*soon, 0, 1, 3) },
			"dead", []int{2}, "exited early, with status 0"},
		{"failed, and the others were killed", func(j *recordedJob) { j.exit(soon, 1, 2); j.stop(2*soon, 0, 1, 3) },
			"dead", []int{2}, "rank 2 failed first, and exited with status 1"},
		{"died, and the others failed", func(j *recordedJob) { j.stop(soon, 2); withoutRank2(j); j.exit(3*soon, 1, 0, 1, 3) },
			"dead", []int{2}, "rank 2 probably died first|was left in all_reduce #11"},
		{"dead among replays that are not seen", func(j *recordedJob) {
			j.blindFrom(recording.AfterCapture)
			j.capture()
			j.stop(time.Second, 2)
		}, "dead", []int{2}, "rank 2 is dead or frozen|whether the others wait is not seen"},
		{"all arrived", func(j *recordedJob) { j.call(world, "all_reduce", running, j.all()...) },
			"unfinished", nil, "every rank called all_reduce #11"},
		{"all arrived, and aborted", func(j *recordedJob) {
			j.call(world, "all_reduce", running, j.all()...)
			j.abort(time.Minute, j.all()...)
		},
			"unfinished", nil, "nothing has moved for 60 s"},
		{"a silent link", func(j *recordedJob) {
			j.call(world, "all_reduce", running, j.all()...)
			j.link(1, 2, true).OnWire, j.link(2, 1, false).ForPeer = 8, 8
			j.link(3, 0, true).ForGPU, j.link(0, 3, false).ForPeer = 8, 8
		}, "unfinished", nil, "60 s: the network is silent from rank 1 (node0) to rank 2 (node1)"},
		{"a silent link, in replays that are not seen", func(j *recordedJob) {
			j.blindFrom(recording.AfterCapture)
			j.capture()
			in, out := j.link(2, 1, false), j.link(1, 2, true)
			in.ForPeer, in.Changed, out.OnWire, out.Changed = 8, j.now, 8, j.now
		}, "unfinished", nil, "the network is silent from rank 1 (node0) to rank 2 (node1)"},
		{"never called, where a tree's leaves show it finished", func(j *recordedJob) {
			endEarly(j, 0, 1, 3)
			j.call(world, "all_reduce", launched, 0, 1)
		}, "never-arrived", []int{2}, "rank 2 has not called all_reduce #11|ranks 0-1, 3 wait"},
		{"queued, where a tree's leaves show it finished", func(j *recordedJob) {
			endEarly(j, 0, 1, 3)
			j.call(world, "all_reduce", launched, 2)
			j.call(world, "all_reduce", launched, j.all()...)
		}, "stalled", []int{2}, "rank 2 called all_reduce #11"},
		{"never sent", func(j *recordedJob) {
			j.transfer(2, "send", 3, ended)
			j.transfer(3, "recv", 2, ended)
			j.transfer(3, "recv", 2, running)
			j.transfer(0, "recv", 3, running)
		}, "never-arrived", []int{2}, "rank 2 has not called its send to rank 3"},
		{"never received, with the rest connecting", func(j *recordedJob) {
			for _, rank := range j.allBut(2) {
				j.transfer(rank, "send", (rank+1)%4, connecting)
			}
		}, "never-arrived", []int{2}, "stuck connecting"},
		{"a receive of another size", func(j *recordedJob) { j.transfer(2, "send", 3, ended); j.transfer(3, "recv", 2, running).Count = 9 },
			"mismatch", []int{2, 3}, "but rank 3 a recv of 9 float"},
		{"sends that cross", func(j *recordedJob) {
			for _, rank := range []int{2, 3} {
				j.transfer(rank, "send", 5-rank, running)
				j.transfer(rank, "recv", 5-rank, launched)
			}
		}, "cycle", []int{2, 3}, "a cycle of waits"},
		{"a cycle across communicators", func(j *recordedJob) {
			withoutRank2(j)
			j.call(pair, "all_gather", running, 2)
			j.call(pair, "all_gather", launched, 0, 1, 3)
			j.call(world, "all_reduce", launched, 2)
		}, "cycle", []int{2}, "rank 2 took another order than the others"},
		{"stopped replaying", func(j *recordedJob) {
			j.capture()
			j.replay(ended, j.all()...)
			j.replay(running, 0, 1, 3)
		}, "never-arrived", []int{2}, "rank 2 has not reached all_reduce"},
		{"numbered by the communicator", func(j *recordedJob) {
			withoutRank2(j)
			for _, r := range j.ranks {
				r.LauncherRank = 0
			}
		}, "never-arrived", []int{2}, "rank 2 has not called"},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(t, answer.Found) })
	}
}

func TestRecordingsThatSettleNothing(t *testing.T) {
	for _, c := range []recordedCase{
		{name: "running", says: "nothing is stuck", plant: func(j *recordedJob) { withoutRank2(j); j.stop(soon, j.all()...) }},
		{name: "a wait of seconds", says: "rank 2 has not called", plant: func(j *recordedJob) { withoutRank2(j); j.stop(3*time.Second, j.all()...) }},
		{name: "a checkpoint of all", says: "no rank waits in an operation|creating a communicator", plant: func(*recordedJob) {}},
		{name: "a checkpoint like the last", says: "only if the job is stuck|took 50 s, and finished", plant: func(j *recordedJob) {
			j.now += 50 * time.Second
			j.call(world, "all_reduce", ended, 2)
			for _, rank := range j.allBut(2) {
				op := j.call(world, "all_reduce", ended, rank)
				op.At[running], op.GPUTime = op.At[running]-50*time.Second, 50*time.Second
			}
			withoutRank2(j)
		}},
		{name: "a checkpoint after a tree", says: "no rank waits in an operation", plant: func(j *recordedJob) { endEarly(j, j.all()...) }},
		{name: "all behind long kernels", says: "queued behind other GPU work", plant: func(j *recordedJob) { j.call(world, "all_reduce", launched, 0, 1) }},
		{name: "all connecting for seconds", says: "stuck connecting", plant: func(j *recordedJob) {
			j.call(world, "all_reduce", connecting, j.all()...)
			j.stop(20*time.Second, j.all()...)
		}},
		{name: "a lost end of a kernel", says: "other ranks show it finished", plant: func(j *recordedJob) {
			j.call(world, "all_reduce", running, 2)
			j.call(world, "all_reduce", ended, 0, 1, 3)
		}},
		{name: "replays at the default level", says: "CUDA graphs|record with --level replays\n", plant: func(j *recordedJob) {
			j.blindFrom(recording.AfterCapture)
			j.capture()
		}},
		{name: "replays after an all-to-all", says: "CUDA graphs|record with NCCL 2.32", plant: func(j *recordedJob) {
			j.blindFrom(recording.AfterSelfSend)
			j.capture()
			j.ranks[0].Level = recording.Replays
		}},
		{name: "after a broadcast", says: "after a broadcast|NCCL_ALLGATHERV_ENABLE=0", plant: func(j *recordedJob) {
			j.blindFrom(recording.AfterBroadcast)
			j.call(world, "all_reduce", launched, j.all()...)
		}},
		{name: "a symmetric kernel", says: "reported no kernel|no level", plant: func(j *recordedJob) {
			j.blind = recording.Hidden
			j.call(world, "all_reduce", launched, j.all()...)
		}},
		{name: "one gone, and not waited for", says: "rank 2 is dead or frozen", plant: func(j *recordedJob) { j.stop(soon, 2) }},
		{name: "all but one gone, with no exit", says: "no rank waits", plant: func(j *recordedJob) { j.stop(soon, 1, 2, 3) }},
		{name: "the first to time out, where no wait is seen", says: "exited with an error", plant: func(j *recordedJob) {
			j.exit(time.Minute-soon, 1, 2)
		}},
		{name: "one handled the signal that killed all", says: "status 143", plant: func(j *recordedJob) {
			j.exit(soon, 143, 2)
			j.stop(2*soon, 0, 1, 3)
		}},
		{name: "interrupted", says: "ranks 0-3 exited with an error", plant: func(j *recordedJob) {
			withoutRank2(j)
			j.exit(soon, 130, 2)
			j.exit(3*soon, 130, 0, 1, 3)
		}},
		{name: "ended with a call too many", says: "nothing shows that rank 1 finished all_reduce #11", plant: func(j *recordedJob) {
			j.call(world, "all_reduce", running, 1)
			j.exit(soon, 0, j.all()...)
		}},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(t, answer.Undecided) })
	}
}

func TestRecordingsThatClear(t *testing.T) {
	for _, c := range []recordedCase{
		{name: "finished", says: "|30 collectives were compared", plant: func(j *recordedJob) { j.exit(soon, 0, j.all()...) }},
		{name: "one rank saved for long afterwards", plant: func(j *recordedJob) { j.exit(soon, 0, 1, 2, 3); j.exit(time.Hour, 0, 0) }},
		{name: "the last barrier waited long", plant: func(j *recordedJob) {
			j.call(world, "all_reduce", running, 1, 2, 3)
			j.abort(time.Minute, 1, 2, 3)
			j.now += time.Minute - 3*time.Millisecond
			j.call(world, "all_reduce", ended, 0)
			j.exit(time.Second, 0, j.all()...)
		}},
		{name: "a few calls after a last checkpoint", plant: func(j *recordedJob) {
			j.now += 8 * time.Second
			j.call(world, "all_reduce", ended, 0)
			for _, rank := range j.allBut(0) {
				op := j.call(world, "all_reduce", ended, rank)
				op.At[running] -= 8 * time.Second
				op.GPUStart, op.GPUTime = int64(op.At[running]), 8*time.Second
			}
			j.steps(4)
			for _, r := range j.ranks {
				r.Comms[world].Closed = j.now + time.Second
			}
			j.exit(time.Second, 0, j.all()...)
		}},
		{name: "only the end is kept", says: "|only the end of each recording", plant: func(j *recordedJob) {
			j.ranks[1].Ops, j.ranks[1].Lost.Operations = j.ranks[1].Ops[5:], 5
			j.exit(soon, 0, j.all()...)
		}},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(t, answer.Clear) })
	}
}

func TestAWaitIsProvenOnlyIfTheJobIsStuck(t *testing.T) {
	j := fourRecorded()
	withoutRank2(j)
	for hung, want := range map[bool]nccllog.Certainty{false: nccllog.Likely, true: nccllog.Proven} {
		if got := j.files("job").diagnose(t, diagnosis.Options{Hung: hung}).Findings[0].Certainty; got != want {
			t.Errorf("with Hung %v, the wait is %s", hung, got)
		}
	}
}

func TestStall(t *testing.T) {
	j := fourRecorded()
	withoutRank2(j)
	j.stop(3*time.Second, j.all()...)
	set, _ := j.files("job").read(t)
	if f, isStalled := diagnosis.Stall(set, 2*time.Second); !isStalled || !slices.Equal(f.Ranks, []int{2}) {
		t.Errorf("after 3 s of 2, got %v: %s", isStalled, f.Summary)
	}
	if f, isStalled := diagnosis.Stall(set, 4*time.Second); isStalled {
		t.Errorf("after 3 s of 4, got %s", f.Summary)
	}

	// The call that is queued came a second before the others began to wait.
	j = fourRecorded()
	j.call(world, "all_reduce", launched, 2)
	j.now += time.Second
	withoutRank2(j)
	j.stop(3*time.Second, j.all()...)
	set, _ = j.files("job").read(t)
	if f, isStalled := diagnosis.Stall(set, 4*time.Second); !isStalled || f.Kind != diagnosis.Stalled {
		t.Errorf("with a call queued for 4 s, got %v: %s", isStalled, f.Summary)
	}
}

// startingAt sets the calendars of all of a job's hosts right, with the job so many hours after a fixed moment.
func (j *recordedJob) startingAt(hours int) *recordedJob {
	for _, r := range j.ranks {
		r.Started = time.Unix(1_800_000_000, 0).Add(time.Duration(hours) * time.Hour)
	}
	return j
}

func TestRecordedAttemptsStayApart(t *testing.T) {
	// The two have the same hashes, as with NCCL_COMM_ID, and the same hosts and pids.
	hung, healthy := fourRecorded().startingAt(0), fourRecorded().startingAt(1)
	withoutRank2(hung)
	healthy.steps(3)
	healthy.exit(soon, 0, healthy.all()...)
	files := hung.files("job")
	maps.Copy(files, healthy.files("job"))
	d := files.diagnose(t, diagnosis.Options{})
	if text := textOf(t, d); !slices.Equal(d.Culprits, []int{2}) || !strings.HasPrefix(text, "in attempt 1 of 2, not the latest: ") {
		t.Errorf("got %s", text)
	}
	set, _ := files.read(t)
	if f, isStalled := diagnosis.Stall(set, time.Second); isStalled {
		t.Errorf("an earlier attempt stalls the latest: %s", f.Summary)
	}
}

func TestRecordedJobsSideBySide(t *testing.T) {
	hung, healthy := fourRecorded().startingAt(0), newRecordedJob(rand.New(rand.NewPCG(2, 35)), 4, 20).startingAt(0)
	withoutRank2(hung)
	for _, r := range healthy.ranks {
		r.PID += 100
	}
	files := hung.files("job")
	maps.Copy(files, healthy.files("job"))
	d := files.diagnose(t, diagnosis.Options{})
	if text := textOf(t, d); !slices.Equal(d.Culprits, []int{2}) || !strings.Contains(text, "of 2 (that of pid 100 on node0)") {
		t.Errorf("got %s", text)
	}
}

func TestRecordedRanksOfOneProcess(t *testing.T) {
	j := fourRecorded()
	j.call(pair, "all_gather", running, 3)
	j.call(world, "all_reduce", running, 0, 1)
	one := &recording.Recording{Process: j.ranks[0].Process}
	// The second pair is made first, so that only their streams tell which GPUs the pairs are on.
	for _, r := range slices.Backward(j.ranks) {
		for i := range r.Ops {
			r.Ops[i].Stream = uint32(r.PID)
		}
		one.Comms, one.Ops = append(one.Comms, r.Comms...), append(one.Ops, r.Ops...)
	}
	j.ranks = []*recording.Recording{one}
	d := j.files("job").diagnose(t, diagnosis.Options{})
	if text := textOf(t, d); !slices.Equal(d.Culprits, []int{2}) || !strings.Contains(text, "rank 2 is GPU 2 of pid 100") {
		t.Errorf("got %s", text)
	}
}

func TestRecordingsBesideDumps(t *testing.T) {
	j := fourRecorded()
	withoutRank2(j)
	files := j.files("job")
	for rank := range j.ranks {
		dump := &tracetest.Dump{Groups: map[string][]int{"0": j.all()}}
		dump.Add("0", "all_reduce", 1024, done)
		if rank != 2 {
			dump.Add("0", "all_reduce", 1024, pending)
		}
		files["job/rank_"+string(rune('0'+rank))] = dump.Pickle()
	}
	d := files.diagnose(t, diagnosis.Options{})
	if len(d.Findings) != 1 || d.Findings[0].Code == "" || !strings.Contains(d.Summary, "have waited 60 s") {
		t.Errorf("got %s", textOf(t, d))
	}
}

// A countedFile is a file that can seek, and counts the bytes that are read of it.
type countedFile struct {
	*bytes.Reader
	read *atomic.Int64
}

func (f countedFile) Close() error { return nil }

func (f countedFile) ReadAt(buffer []byte, offset int64) (int, error) {
	f.read.Add(int64(len(buffer)))
	return f.Reader.ReadAt(buffer, offset)
}

func TestOfManyRecordingsOnlyTheEndsAreRead(t *testing.T) {
	j := newRecordedJob(rand.New(rand.NewPCG(1, 35)), 2, 2000)
	j.call(world, "all_reduce", running, 0)
	var read atomic.Int64
	var whole int64
	job := diagnosis.Argument{Path: "job"}
	for path, data := range j.files("job") {
		whole += int64(len(data))
		open := func() (io.ReadCloser, error) { return countedFile{bytes.NewReader(data), &read}, nil }
		job.Files = append(job.Files, diagnosis.Input{Path: path, Name: path, InFolder: true, Open: open})
	}
	// Empty files stand for the rest of a large job, which leaves each a smaller share.
	empty := func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil }
	job.Files = append(job.Files, slices.Repeat([]diagnosis.Input{{Path: "0.ncclrec", InFolder: true, Open: empty}}, 4096)...)
	set, log, err := diagnosis.Read([]diagnosis.Argument{job}, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	d := diagnosis.Diagnose(set, log, diagnosis.Options{})
	if text := textOf(t, d); 3*read.Load() > whole || !slices.Equal(d.Culprits, []int{1}) || !strings.Contains(text, "only the end") {
		t.Errorf("read %d bytes of %d, and got %s", read.Load(), whole, d.Summary)
	}
}

// TestOddRecordingsAreAnswered has files that pass their checks, but make no sense together.
func TestOddRecordingsAreAnswered(t *testing.T) {
	verbs := []string{"all_reduce", "broadcast", "send", "recv", "collective"}
	for seed := range 400 {
		random := rand.New(rand.NewPCG(uint64(seed), 35))
		j := newRecordedJob(random, 4, random.IntN(2))
		for range random.IntN(16) {
			rank, verb, stage := random.IntN(4), verbs[random.IntN(len(verbs))], recording.Stage(random.IntN(6))
			j.blind = recording.Blindness(random.IntN(2) * random.IntN(4))
			r := j.ranks[rank]
			switch {
			case random.IntN(8) == 0:
				j.replay(stage, rank)
			case verb == "send" || verb == "recv":
				j.transfer(rank, verb, random.IntN(4), stage)
			default:
				j.call(random.IntN(2), verb, stage, rank).Algorithm = []string{"RING", "TREE"}[random.IntN(2)]
			}
			switch random.IntN(12) {
			case 0:
				j.exit(j.upTo(time.Minute), random.IntN(2), rank)
			case 1:
				j.abort(j.upTo(time.Minute), rank)
			case 2:
				r.Comms[random.IntN(2)].Hash++
			case 3:
				r.LauncherRank = random.IntN(9) - 1
			case 4:
				j.stop(soon, rank)
			case 5:
				r.Comms[world].Captures, r.Comms[world].Blind = 1, j.blind
			}
		}
		files := j.files("job")
		delete(files, j.pathOf("job", random.IntN(4))+[]string{"", "none"}[random.IntN(2)])
		if d := files.diagnose(t, diagnosis.Options{Hung: seed%2 == 0}); strings.Contains(textOf(t, d), "%!") || d.Summary == "" {
			t.Errorf("seed %d gave %s", seed, textOf(t, d))
		}
	}
}

func TestRecordsOwnLinesAreNoFailure(t *testing.T) {
	const stall = "ncclbench: setting NCCL_ALLGATHERV_ENABLE=0, without which newer NCCLs lose events after a broadcast\n" +
		"ncclbench: no progress for 60 s: rank 2 has not called all_reduce #5 of communicator 1234\n"
	const resumed = stall + "ncclbench: progress has resumed after 80 s, so that was a pause and no hang\n"
	j := fourRecorded()
	j.exit(soon, 0, j.all()...)
	files := j.files("job")
	files["job/slurm.out"] = []byte(resumed)
	for want, f := range map[string]folder{
		"no failure found\n  in the recordings":                 files,
		"no failure found\n  a log":                             {"job/slurm.out": []byte(resumed)},
		"UNDECIDED: the job made no progress for 60 s: rank 2 ": {"job/slurm.out": []byte(stall)},
	} {
		if text := textOf(t, f.diagnose(t, diagnosis.Options{})); !strings.HasPrefix(text, want) {
			t.Errorf("want %q, got %s", want, text)
		}
	}
}
