package diagnosis_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace/recording"
)

// passRound has some ranks send to the next and receive from the one before, in one kernel.
func passRound(j *recordedJob, stage recording.Stage, ranks ...int) {
	for _, rank := range ranks {
		j.transfer(rank, "send", (rank+1)%4, stage)
		j.transfer(rank, "recv", (rank+3)%4, stage)
		ops := j.ranks[rank].Ops
		send, receive := &ops[len(ops)-2], &ops[len(ops)-1]
		receive.Group, receive.Kernel = send.Group, send.Kernel
	}
}

func TestOnlyWhatIsShownIsBlamed(t *testing.T) {
	for _, c := range []recordedCase{
		{"a waiter's file was copied early", func(j *recordedJob) { withoutRank2(j); j.stop(soon, 0) },
			"never-arrived", []int{2}, "rank 2 has not called|rank 0 stops early, with no exit: it died too, or its file was copied"},
		{"a collective in place of transfers", func(j *recordedJob) {
			passRound(j, ended, 0, 2, 3)
			j.call(world, "all_gather", running, 1)
		}, "cycle", []int{1}, "rank 1 alone called all_gather #11, in place of a send or receive with ranks 0, 2"},
		{"a cycle that an absent rank causes", func(j *recordedJob) {
			j.transfer(0, "recv", 2, running)
			j.call(world, "all_reduce", connecting, 0)
			j.transfer(1, "recv", 0, running)
			j.transfer(3, "recv", 0, running)
		}, "never-arrived", []int{2}, "rank 2 has not called"},
		{"two against two", func(j *recordedJob) {
			j.call(world, "all_gather", running, 0, 1)
			j.call(world, "all_reduce", running, 2, 3)
		}, "mismatch", []int{0, 1, 2, 3}, "ranks 0-3 called different collectives"},
		{"transfers that fit neither neighbour's", func(j *recordedJob) {
			passRound(j, running, j.all()...)
			ops := j.ranks[1].Ops
			ops[len(ops)-2].Count, ops[len(ops)-1].Count = 9, 9
		}, "mismatch", []int{1}, "the sends or receives of rank 1 do not fit those of ranks 0, 2"},
		{"killed after a silence in graphs", func(j *recordedJob) {
			j.blindFrom(recording.AfterCapture)
			j.capture()
			j.stop(10*time.Second, 0)
		}, "dead", []int{0}, "it may be the victim of an earlier hang in the CUDA graphs|--level replays"},
		{"each ended in its own way", func(j *recordedJob) {
			j.stop(soon, 1)
			j.exit(soon, 3, 2)
			j.exit(soon, 4, 3)
			j.call(world, "all_reduce", running, 0)
		}, "dead", []int{1, 2, 3}, "rank 1 is dead or frozen, and ranks 2-3 exited early, with statuses 3, 4"},
		{"not through a launch that shows no kernel", func(j *recordedJob) {
			j.call(world, "all_reduce", connecting, 2)
			j.blind = recording.Hidden
			withoutRank2(j)
			j.stop(2*time.Minute, j.all()...)
		}, "connecting", nil, "rank 2 has been stuck connecting or launching"},
		{"blocked in its launch until the abort", func(j *recordedJob) {
			withoutRank2(j)
			j.abort(time.Minute, 0, 1, 3)
			op := j.call(world, "all_reduce", launched, 2)
			op.Blind, op.At[launched], op.Comm.Closed = recording.Hidden, j.now+time.Minute, j.now+time.Minute+soon
			j.stop(time.Minute+time.Second, 2)
		}, "stalled", []int{2}, "rank 2 called all_reduce #11"},
		{name: "a wait for ranks that may be in a graph", kind: "timeout", says: "do not show which rank|--level replays", plant: func(j *recordedJob) {
			j.blindFrom(recording.AfterCapture)
			j.capture()
			j.call(world, "all_reduce", running, 0, 1)
		}},
		{name: "two that may be connecting, on NCCL 2.27", kind: "timeout", says: "do not show which rank|2.28", plant: func(j *recordedJob) {
			onNCCL227(j)
			j.call(world, "all_reduce", running, 0, 1)
		}},
		{name: "dropped events", kind: "timeout", says: "do not show which rank|lost or damaged", plant: func(j *recordedJob) {
			withoutRank2(j)
			j.ranks[2].Lost.Events = 1
		}},
		{name: "a file of an earlier moment", kind: "timeout", says: "do not show which rank|earlier moment", plant: func(j *recordedJob) {
			j.asOf(0, j.now-5*soon)
			j.call(world, "all_reduce", running, 1, 2, 3)
		}},
	} {
		t.Run(c.name, func(t *testing.T) { c.check(t, answer.Found) })
	}
}

func TestAWaitForARankWithNoRecording(t *testing.T) {
	for _, c := range []struct {
		name    string
		plant   func(j *recordedJob)
		verdict answer.Verdict
		says    string
	}{
		{"all others wait", withoutRank2, answer.Found, "perhaps for rank 2, which left no readable recording"},
		{"another may wait unseen for its send", func(j *recordedJob) {
			j.blind = recording.Hidden
			j.transfer(3, "recv", 2, launched)
			j.blind = recording.Followed
			j.call(world, "all_reduce", running, 0, 1)
		}, answer.Found, "perhaps for ranks 2-3, of which rank 2 left no"},
		{"another may wait unseen in their collective", func(j *recordedJob) {
			j.blindFrom(recording.LevelCalls)
			j.call(pair, "all_gather", launched, 0, 1, 3)
			j.call(world, "all_reduce", launched, 0, 1)
		}, answer.Found, "perhaps for ranks 2-3, of which rank 2 left no"},
		{"the others have connected for seconds", func(j *recordedJob) {
			j.call(world, "all_reduce", connecting, j.all()...)
			j.stop(20*time.Second, j.all()...)
		}, answer.Undecided, "perhaps for rank 2"},
	} {
		j := fourRecorded()
		c.plant(j)
		files := j.files("job")
		delete(files, j.pathOf("job", 2))
		d := files.diagnose(t, diagnosis.Options{})
		if d.Verdict != c.verdict || len(d.Culprits) > 0 || !strings.Contains(d.Summary, c.says) {
			t.Errorf("where %s, got %s", c.name, textOf(t, d))
		}
	}
}

func TestARecordingThatStopsProvesNoDeath(t *testing.T) {
	j := fourRecorded()
	j.stop(soon, 2)
	withoutRank2(j)
	for hung, want := range map[bool]nccllog.Certainty{false: nccllog.Likely, true: nccllog.Proven} {
		d := j.files("job").diagnose(t, diagnosis.Options{Hung: hung})
		if got := d.Findings[0].Certainty; got != want || !slices.Equal(d.Culprits, []int{2}) {
			t.Errorf("with Hung %v, the death of %v is %s", hung, d.Culprits, got)
		}
	}
}

func TestALogOfAnotherRun(t *testing.T) {
	const killed = "ncclbench: ending the job after 7 s with no progress (--kill-after): rank 2 has not called\n"
	for _, c := range []struct {
		name      string
		plant     func(j *recordedJob)
		isAnother bool
	}{
		{"finished", func(j *recordedJob) { j.exit(soon, 0, j.all()...) }, true},
		{"running", func(j *recordedJob) { j.stop(soon, j.all()...) }, true},
		{"stalled", func(j *recordedJob) { j.stop(7*time.Second, j.all()...) }, false},
	} {
		j := fourRecorded()
		c.plant(j)
		files := j.files("job")
		files["job/out.log"] = []byte(killed)
		text := textOf(t, files.diagnose(t, diagnosis.Options{}))
		if strings.HasPrefix(text, "in the log, but not in the recordings") != c.isAnother {
			t.Errorf("beside a job that is %s, got %s", c.name, text)
		}
	}
}

func TestNoCauseIsGuessedFromALogThatShowsNothing(t *testing.T) {
	const start = "ncclbench: setting NCCL_ALLGATHERV_ENABLE=0, without which newer NCCLs lose events after a broadcast\n"
	const stall = "ncclbench: no progress for 60 s: rank 2 has not called all_reduce #5 of communicator 1234\n"
	for log, want := range map[string]string{
		start:         "UNDECIDED: the job was stuck, but its log shows neither",
		start + stall: "the job made no progress for 60 s: rank 2 ",
	} {
		files := folder{"job/slurm.out": []byte(log)}
		if text := textOf(t, files.diagnose(t, diagnosis.Options{Hung: true})); !strings.HasPrefix(text, want) {
			t.Errorf("want %q, got %s", want, text)
		}
	}
}
