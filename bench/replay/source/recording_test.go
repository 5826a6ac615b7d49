package source

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbench/bench/replay/step"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
	"ncclbench/results/trace/tracetest"
)

// record makes a step of the job's recordings, after change has been at each.
func (j *job) record(t *testing.T, all bool, change func(*recording.Recording)) (*step.Workload, error) {
	dir := t.TempDir()
	for rank := range j {
		j[rank].Groups = groups
		r := j[rank].Recording(rank)
		change(r)
		if _, err := recordingtest.Save(dir, r); err != nil {
			t.Fatal(err)
		}
	}
	read, err := readTraces(t, dir, all)
	if err != nil {
		return nil, err
	}
	return read.Step, nil
}

func asItIs(*recording.Recording) {}

// textOf gives a workload's lines, without its comments and times.
func textOf(w *step.Workload) string {
	for i := range w.Ops {
		w.Ops[i].TracedUs = 0
	}
	isComment := func(line string) bool { return line == "" || strings.HasPrefix(line, "#") }
	return strings.Join(slices.DeleteFunc(strings.Split(string(w.Text()), "\n"), isComment), "\n")
}

func TestARecordingGivesEveryCallAsItWasMade(t *testing.T) {
	var j job
	for rank := range j {
		d, half := &j[rank], fmt.Sprint(1+rank/4)
		d.Add("0", "broadcast", 300, "completed")["root"] = 5
		d.Add(half, "all_gather", 256, "completed")["joined"] = true
		d.Add(half, "reduce_scatter", 64, "completed")
		d.Add(half, fmt.Sprintf("send %d->%d", rank%4, (rank+1)%4), 16, "completed")["joined"] = true
		d.Add(half, fmt.Sprintf("recv %d<-%d", rank%4, (rank+3)%4), 16, "completed")
		d.Add(fmt.Sprint(3+rank%4), "reduce", 10, "completed")["root"] = 1
	}
	const want = `ranks 8
group g1 4-7 0-3
group g2 3,7 2,6 1,5 0,4
broadcast 1200 float root=5
all_gather 2K bfloat16 group=g1 joined
reduce_scatter 1K float group=g1
sendrecv float group=g1 0>1:64 1>2:64 2>3:64 3>0:64
reduce 40 float group=g2 root=1`
	for name, change := range map[string]func(*recording.Recording){
		"kernels": asItIs,
		"kernels, with a send to oneself in place": func(r *recording.Recording) {
			dropped := r.Ops[3]
			dropped.Peer, dropped.Seq = recording.Unknown, recording.Unknown
			dropped.Stage, dropped.Blind = recording.Launched, recording.Hidden
			r.Ops = slices.Insert(r.Ops, 5, dropped)
		},
		"calls": func(r *recording.Recording) { tracetest.Blind(r, 0, recording.LevelCalls) },
	} {
		w, err := j.record(t, true, func(r *recording.Recording) {
			r.Ops[1].Type = "bfloat16"
			change(r)
		})
		if err != nil {
			t.Fatal(name, err)
		}
		if got := textOf(w); got != want {
			t.Errorf("at level %s, got\n%s", name, got)
		}
		if notes := strings.Join(w.Notes, " "); !strings.Contains(notes, "as a sum") || !strings.Contains(notes, "all-to-all") {
			t.Errorf("the notes do not say what is assumed: %s", notes)
		}
	}
}

var wholeStep = slices.Concat(slices.Repeat([]string{"all_gather4 65536"}, 3), []string{"0 1 28000"}, gradients)

func TestLawWrappedRingsOfARunningJobGiveTheStep(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 9))
		w, err := trainingJob(true, true).record(t, false, func(r *recording.Recording) {
			r.Exited = false
			r.Ops = r.Ops[:len(r.Ops)-random.IntN(12)]
			r.Alive = r.Ops[len(r.Ops)-1].At[recording.Done]
			tracetest.Wrap(r, 45+random.IntN(40))
		})
		if err != nil {
			t.Fatal(seed, err)
		}
		for rank := range 8 {
			if got := calls(w, rank); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wholeStep))) {
				t.Errorf("seed %d, rank %d: got %q", seed, rank, got)
			}
		}
	}
	// Rank 0 has every step, but rank 5 has not even one.
	_, err := trainingJob(true, true).record(t, false, func(r *recording.Recording) {
		if r.LauncherRank == 5 {
			tracetest.Wrap(r, 3)
		}
	})
	if err == nil || !strings.Contains(err.Error(), recording.OperationsVariable) {
		t.Errorf("a ring with less than a step gave %v", err)
	}
}

// inGraph has the second step of a training job captured, but for its loss. The later steps replay that graph. If
// the replays are followed, each is seen only after the program has run ahead to the step's loss.
func inGraph(isFollowed bool) func(*recording.Recording) {
	const stepOps = 6
	return func(r *recording.Recording) {
		ops := slices.Clone(r.Ops[:2*stepOps-1])
		captured := ops[stepOps:]
		for i := range captured {
			captured[i].Captured, captured[i].Stage = true, recording.Launched
			captured[i].Comm.Captures++
		}
		lastLoss := captured[len(captured)-1].Seq
		for n, one := range slices.Collect(slices.Chunk(r.Ops[2*stepOps:], stepOps)) {
			loss := one[stepOps-1]
			loss.Seq = lastLoss + int64(n) + 1
			loss.At[recording.Called] -= 100 * time.Millisecond
			ops = append(ops, loss)
			for i := 0; isFollowed && i < stepOps-1; i++ {
				replay := one[i]
				replay.Replay, replay.Seq = int64(n+1), captured[i].Seq
				replay.Comm.Replayed++
				ops = append(ops, replay)
			}
		}
		r.Ops = ops
		if !isFollowed {
			tracetest.Blind(r, stepOps, recording.AfterCapture)
		}
	}
}

func TestAJobThatReplaysGraphsGivesItsStep(t *testing.T) {
	want := slices.Concat(wholeStep[:3], gradients)
	for isFollowed, note := range map[bool]string{true: "each time that they ran", false: "each captured call counts once"} {
		w, err := trainingJob(true, false).record(t, false, inGraph(isFollowed))
		if err != nil {
			t.Fatal(isFollowed, err)
		}
		if !slices.Equal(calls(w, 6), want) || len(w.Families) != 1 || !strings.Contains(strings.Join(w.Notes, " "), note) {
			t.Errorf("with replays followed %v, got\n%s", isFollowed, w.Text())
		}
	}
	// Only the losses are left in the rings.
	_, err := trainingJob(true, false).record(t, false, func(r *recording.Recording) {
		inGraph(false)(r)
		tracetest.Wrap(r, 8)
	})
	if err == nil || !strings.Contains(err.Error(), "--level replays") {
		t.Errorf("rings that have lost the captures gave %v", err)
	}
}
