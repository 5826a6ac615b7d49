package diagnosis_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/tracetest"
)

// An eagerJob is a made-up job of four ranks whose programs run ahead of their GPUs. Times are in milliseconds.
type eagerJob struct {
	// cpu and gpu are a step's work before its all-reduce.
	cpu, gpu float64
	// ahead is how many steps a program queues before it waits for one.
	ahead int
	// Rank 3 starts behind the others, and has more work in each step.
	behind, moreCPU, moreGPU float64
}

func (j eagerJob) recordings(steps, seed int) []*recording.Recording {
	const ranks = 4
	random := rand.New(rand.NewPCG(uint64(seed), 37))
	about := func(work float64) float64 { return work * (1 + 0.01*random.NormFloat64()) }
	dumps := make([]tracetest.Dump, ranks)
	queued := make([][]time.Duration, ranks)
	called, began := []float64{0, 0, 0, j.behind}, make([]float64, ranks)
	ends := []float64{0}
	for step := range steps {
		for rank := range ranks {
			cpu, gpu := j.cpu, j.gpu
			if rank == 3 {
				cpu, gpu = cpu+j.moreCPU, gpu+j.moreGPU
			}
			called[rank] = max(called[rank], ends[max(step-j.ahead, 0)]) + about(cpu)
			began[rank] = max(called[rank], ends[step]) + about(gpu)
			queued[rank] = append(queued[rank], millis(began[rank]-called[rank]))
		}
		ends = append(ends, slices.Max(began)+0.1)
		for rank := range ranks {
			entry := dumps[rank].Add("0", "all_reduce", 1<<20, done)
			entry["duration_ms"] = ends[step+1] - began[rank]
			entry["time_created_ns"] = 1_800_000_000e9 + int(called[rank]*1e6)
		}
	}
	var recordings []*recording.Recording
	for rank := range ranks {
		dumps[rank].Groups = map[string][]int{"0": {0, 1, 2, 3}}
		r := dumps[rank].Recording(rank)
		for i := range r.Ops {
			op := &r.Ops[i]
			op.At[recording.Running] += queued[rank][i]
			op.At[recording.Done] += queued[rank][i]
			op.GPUStart += int64(queued[rank][i])
		}
		recordings = append(recordings, r)
	}
	return recordings
}

func TestAHeadStartMakesNoRankLate(t *testing.T) {
	const headStart, late = "wait for rank 3, but that may be only a head start", "rank 3 is late"
	for name, c := range map[string]struct {
		job     eagerJob
		verdict answer.Verdict
		says    string
	}{
		"the GPUs set the pace":      {eagerJob{cpu: 3, gpu: 10, ahead: 5, behind: 25}, answer.Clear, ""},
		"each step is waited for":    {eagerJob{cpu: 10, behind: 25}, answer.Clear, ""},
		"part of a step behind":      {eagerJob{cpu: 10, ahead: 1, behind: 6}, answer.Undecided, headStart},
		"several steps behind":       {eagerJob{cpu: 10, ahead: 5, behind: 25}, answer.Undecided, headStart},
		"slower, and waited for":     {eagerJob{cpu: 10, moreCPU: 3}, answer.Found, late},
		"slower, with queues full":   {eagerJob{cpu: 10, ahead: 5, moreCPU: 3}, answer.Found, late},
		"slower, with queues rising": {eagerJob{cpu: 10, ahead: 1000, moreCPU: 3}, answer.Found, late},
		"a slower GPU":               {eagerJob{cpu: 3, gpu: 10, ahead: 5, moreGPU: 3}, answer.Found, late},
		"a slower GPU, far behind":   {eagerJob{cpu: 3, gpu: 10, ahead: 1000, moreGPU: 3}, answer.Found, late},
	} {
		t.Run(name, func(t *testing.T) {
			var culprits []int
			if c.verdict == answer.Found {
				culprits = []int{3}
			}
			for seed := range 5 {
				expect(t, diagnoseTimes(t, c.job.recordings(200, seed)), c.verdict, c.says, culprits...)
			}
		})
	}
}

func TestAShortRecordingSeldomTakesAHeadStartForLateness(t *testing.T) {
	const trials = 50
	for name, c := range map[string]struct {
		job         eagerJob
		steps       []int
		least, most int // of the trials that name rank 3
	}{
		"part of a step behind":  {eagerJob{cpu: 100, ahead: 1, behind: 60}, []int{3, 4, 5, 6, 10, 14, 20}, 0, 2},
		"several steps behind":   {eagerJob{cpu: 100, ahead: 5, behind: 250}, []int{3, 4, 5, 6, 10, 14, 20}, 0, 2},
		"slower, and waited for": {eagerJob{cpu: 100, moreCPU: 30}, []int{12, 20}, trials - 1, trials},
		"far slower":             {eagerJob{cpu: 100, moreCPU: 500}, []int{6, 10}, trials - 1, trials},
		"slower, in a bare loop": {eagerJob{cpu: 0.1, moreCPU: 300}, []int{4, 10}, trials, trials},
	} {
		for _, steps := range c.steps {
			named := 0
			for seed := range trials {
				switch diagnoseTimes(t, c.job.recordings(steps, seed)).Verdict {
				case answer.Found:
					named++
				case answer.Clear:
					t.Errorf("%s, %d steps, seed %d: the waits were cleared", name, steps, seed)
				}
			}
			if named < c.least || named > c.most {
				t.Errorf("%s, %d steps: rank 3 was named in %d of %d trials", name, steps, named, trials)
			}
		}
	}
}

func TestTheStepsAfterAPauseNearTheEndAreJudged(t *testing.T) {
	paused := func(late float64) []*recording.Recording {
		j := ringJob{ranks: 4, steps: 30, jitter: 1}
		j.late = func(rank, step int) float64 {
			switch {
			case rank == 1 && step == 15:
				return 7000
			case rank == 2 && step > 15:
				return late
			}
			return 0
		}
		recordings := j.recordings(1)
		for _, r := range recordings {
			r.Comms[0].Closed = r.Ops[len(r.Ops)-1].At[recording.Done] + time.Millisecond
		}
		return recordings
	}
	expect(t, diagnoseTimes(t, paused(0)), answer.Clear, "in 29 timed collectives")
	expect(t, diagnoseTimes(t, paused(80)), answer.Found, "rank 2 is late", 2)
}
