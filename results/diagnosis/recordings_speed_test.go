package diagnosis_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
	"ncclbench/results/trace/tracetest"
)

// A ringJob is a made-up job whose steps are 100 ms of compute, and an all-reduce around a ring of network links.
type ringJob struct {
	ranks, steps int
	// jitter is the standard deviation of the compute, in milliseconds. One step in fifty also has a long stray pause.
	jitter float64
	// late, if set, gives the milliseconds by which a rank begins a step late.
	late func(rank, step int) float64
	// slowdown, if set, gives the factor on the 10 ms that a rank's link to the next takes.
	slowdown func(rank, step int) float64
	// sockets has a sender's time on the wire include its waiting for the receiver.
	sockets bool
	// takesTurns puts all ranks on one GPU, which runs each in turn, and leaves out the compute.
	takesTurns bool
	// latest, if set, is how many operations the rings hold.
	latest int
}

// linkRounds is how many transfers follow each other on a link in one all-reduce.
const linkRounds = 6

func millis(count float64) time.Duration { return time.Duration(count * 1e6) }

func (j ringJob) recordings(seed int) []*recording.Recording {
	random := rand.New(rand.NewPCG(uint64(seed), 35))
	all, clocks := make([]int, j.ranks), make([]float64, j.ranks)
	dumps := make([]tracetest.Dump, j.ranks)
	sent, received := make([]recording.Link, j.ranks), make([]recording.Link, j.ranks)
	// Healthy links differ for good, as their threads' places on the CPUs do.
	quality := make([]float64, j.ranks)
	for rank := range all {
		all[rank], quality[rank] = rank, math.Exp(0.2*random.NormFloat64())
	}
	turns := random.Perm(j.ranks)
	for step := range j.steps {
		wire := make([]float64, j.ranks)
		for rank := range all {
			wire[rank] = 10 * quality[rank] * math.Exp(0.1*random.NormFloat64())
			if j.takesTurns {
				wire[rank] /= 10
				clocks[rank] += 2.2 * float64(turns[rank])
			} else {
				clocks[rank] += max(100+j.jitter*random.NormFloat64(), 0)
			}
			if random.IntN(50) == 0 {
				clocks[rank] += 2 * j.jitter * random.ExpFloat64()
			}
			if j.late != nil {
				clocks[rank] += j.late(rank, step)
			}
			if j.slowdown != nil {
				wire[rank] *= j.slowdown(rank, step)
			}
		}
		end := slices.Max(clocks) + slices.Max(wire)
		if j.takesTurns {
			end += 2.2 * float64(random.IntN(6))
		}
		began := slices.Clone(clocks)
		for rank := range all {
			next := (rank + 1) % j.ranks
			waited := 0.0
			if j.sockets {
				waited = max(began[next]-began[rank], 0)
			}
			for _, link := range []*recording.Link{&sent[rank], &received[next]} {
				link.Steps += linkRounds
				link.Bytes += 8 << 20
			}
			sent[rank].Busy += millis(wire[rank] + waited)
			sent[rank].Stalled += millis(wire[rank]/linkRounds + waited)
			received[next].Busy += millis(end - began[next])
			// A sender is done when its last data is in the buffer, before that has crossed.
			clocks[rank] = end - wire[rank]/linkRounds
			entry := dumps[rank].Add("0", "all_reduce", 1<<20, done)
			entry["duration_ms"] = clocks[rank] - began[rank]
			entry["time_created_ns"] = 1_800_000_000e9 + int(began[rank]*1e6)
		}
	}

	var recordings []*recording.Recording
	for rank := range all {
		dumps[rank].Groups = map[string][]int{"0": all}
		r := dumps[rank].Recording(rank)
		r.Host, r.Comms[0].Nodes = fmt.Sprint("node", rank), j.ranks
		if j.takesTurns {
			r.Host = "node0"
		}
		sent[rank].Peer, sent[rank].Send = (rank+1)%j.ranks, true
		received[rank].Peer = (rank + j.ranks - 1) % j.ranks
		r.Comms[0].Links = []recording.Link{sent[rank], received[rank]}
		if j.latest > 0 {
			tracetest.Wrap(r, j.latest)
		}
		recordings = append(recordings, r)
	}
	return recordings
}

func diagnoseTimes(t testing.TB, recordings []*recording.Recording) *diagnosis.Diagnosis {
	t.Helper()
	f := folder{}
	for _, r := range recordings {
		f[fmt.Sprint("job/", r.PID, recording.Extension)] = recordingtest.Encode(r)
	}
	return f.diagnose(t, maybeRunning)
}

func recordingsOf(dumps []*tracetest.Dump) (recordings []*recording.Recording) {
	for rank, d := range dumps {
		recordings = append(recordings, d.Recording(rank))
	}
	return recordings
}

func onRank(guilty int, value, usual float64) func(int, int) float64 {
	return where(func(rank, _ int) bool { return rank == guilty }, value, usual)
}

func TestRecordingsNameTheLateRankAndNotThoseItDelays(t *testing.T) {
	expect(t, diagnoseTimes(t, recordingsOf(rank5IsLate.dumps(1))), answer.Found, "rank 5 is pid 1005 on node1", 5)
	healthy := timedJob{ranks: 8, steps: 30, jitter: 1}
	expect(t, diagnoseTimes(t, recordingsOf(healthy.dumps(1))), answer.Clear, "no rank is late again and again")
	healthy.slowdown = where(func(pair, _ int) bool { return pair == 2 }, 4, 1)
	expect(t, diagnoseTimes(t, recordingsOf(healthy.dumps(1))), answer.Found, "communicator a3 (ranks 4-5) is slow")
}

func TestLatenessThatIsNotSeenIsNotJudged(t *testing.T) {
	for why, cure := range map[recording.Blindness]string{
		recording.LevelCalls: "--level kernels", recording.AfterBroadcast: "NCCL_ALLGATHERV_ENABLE=0",
		recording.AfterCapture: "--level replays",
	} {
		recordings := recordingsOf(rank5IsLate.dumps(1))
		for _, r := range recordings {
			switch why {
			case recording.LevelCalls:
				tracetest.Blind(r, 0, why)
			case recording.AfterCapture:
				tracetest.Blind(r, 20, why)
			default: // only the pairs lose their times, so rank 4 looks as late as the rank that it waits for
				r.Comms[1].Blind = why
				for i := 0; i < len(r.Ops); i += 2 {
					r.Ops[i].Stage, r.Ops[i].Blind = recording.Launched, why
				}
			}
		}
		expect(t, diagnoseTimes(t, recordings), answer.Undecided, cure)
	}
}

func TestARankThatIsLateForAnAllToAllIsNamed(t *testing.T) {
	dumps := make([]*tracetest.Dump, 4)
	for rank := range dumps {
		d := &tracetest.Dump{Groups: map[string][]int{"0": {0, 1, 2, 3}}}
		for step := range 10 {
			began, millis := step*200e6, 60.0
			if rank == 2 {
				began, millis = began+50e6, 10
			}
			for i := range 8 {
				name := fmt.Sprintf([]string{"send %d->%d", "recv %d<-%d"}[i%2], rank, i/2)
				entry := d.Add("0", name, 1000, done)
				entry["time_created_ns"], entry["duration_ms"] = 1_800_000_000e9+began, millis
				if i < 7 {
					entry["joined"] = true
				}
			}
			d.Add("0", "all_reduce", 1, done)["time_created_ns"] = 1_800_000_000e9 + step*200e6 + 150e6
		}
		dumps[rank] = d
	}
	expect(t, diagnoseTimes(t, recordingsOf(dumps)), answer.Found, "50 ms, in the alltoall of 4000 float", 2)
}

func TestASlowLinkIsToldFromALateRank(t *testing.T) {
	const slowLink = "the network link from rank 2 on node2 to rank 3 on node3 is slow"
	for _, j := range []ringJob{{}, {sockets: true}, {sockets: true, latest: 12}} {
		j.ranks, j.steps, j.jitter = 6, 30, 1
		kinds := func(says string, culprits ...int) (kinds []string) {
			t.Helper()
			d := diagnoseTimes(t, j.recordings(1))
			expect(t, d, answer.Found, says, culprits...)
			for _, f := range d.Findings {
				kinds = append(kinds, fmt.Sprint(f.Kind, f.Ends))
			}
			return kinds
		}
		expect(t, diagnoseTimes(t, j.recordings(1)), answer.Clear, "of 6 network links, none holds the job up")
		j.late = onRank(3, 200, 0)
		if got := kinds("rank 3 is late", 3); !slices.Equal(got, []string{"late[]"}) {
			t.Errorf("a late rank gave %q", got)
		}
		j.slowdown = onRank(2, 10, 1)
		if got := kinds(slowLink, 3); !slices.Equal(got, []string{"late[]", "slow-link[2 3]"}) {
			t.Errorf("both gave %q", got)
		}
		j.late = nil
		if got := kinds(slowLink); !slices.Equal(got, []string{"slow-link[2 3]"}) {
			t.Errorf("a slow link gave %q", got)
		}
		j.slowdown = where(func(rank, _ int) bool { return rank == 1 || rank == 2 }, 10, 1)
		kinds("from rank 1 on node1 to rank 2 on node2 is slow too, or is held up by the next")
	}
}

func TestTheSenderOnASlowLinkIsNotLateForFinishingFirst(t *testing.T) {
	recordings := ringJob{ranks: 6, steps: 30, jitter: 1, slowdown: onRank(2, 10, 1)}.recordings(1)
	// Its compute runs beside the all-reduce, so it gains nothing by finishing early, and spends less time in NCCL.
	for i := range recordings[2].Ops {
		recordings[2].Ops[i].GPUTime -= 30 * time.Millisecond
	}
	expect(t, diagnoseTimes(t, recordings), answer.Found, "from rank 2 on node2 to rank 3 on node3 is slow")
	for _, r := range recordings {
		r.Comms[0].Links = nil
	}
	expect(t, diagnoseTimes(t, recordings), answer.Found, "rank 2 is late", 2)
}

func TestLinksAreNotBlamedForPausesOrForTheirSort(t *testing.T) {
	// Rank 3 saves a checkpoint, long before the start of the rings.
	j := ringJob{ranks: 6, steps: 40, jitter: 1, sockets: true, latest: 12}
	j.late = where(func(rank, step int) bool { return rank == 3 && step == 5 }, 60000, 0)
	expect(t, diagnoseTimes(t, j.recordings(1)), answer.Clear, "")

	// Only the two links between the hosts are slow, and they are alike.
	j = ringJob{ranks: 8, steps: 20, jitter: 1, slowdown: where(func(rank, _ int) bool { return rank%4 == 3 }, 10, 1)}
	recordings := j.recordings(1)
	expect(t, diagnoseTimes(t, recordings), answer.Found, "is slow: it moves")
	for rank, r := range recordings {
		r.Host, r.Comms[0].Nodes = fmt.Sprint("node", rank/4), 2
		r.Ops = r.Ops[:0]
	}
	if d := diagnoseTimes(t, recordings); d.Failed {
		t.Errorf("links of two sorts gave: %s", d.Summary)
	}
}

func TestRanksThatTakeTurnsOnAGPUAreNotLate(t *testing.T) {
	j := ringJob{ranks: 3, steps: 200, jitter: 1, sockets: true, takesTurns: true}
	recordings := j.recordings(1)
	expect(t, diagnoseTimes(t, recordings), answer.Clear, "the ranks seem to share a GPU")
	for rank, r := range recordings {
		r.Host = fmt.Sprint("node", rank)
	}
	if d := diagnoseTimes(t, recordings); !d.Failed {
		t.Errorf("on hosts of their own, the same times gave: %s", d.Summary)
	}
	j.late = onRank(1, 50, 0)
	expect(t, diagnoseTimes(t, j.recordings(1)), answer.Found, "rank 1 is late", 1)
}

var recordedJobs = flag.Int("recorded-jobs", 20, "the number of jobs of each kind in TestLawsOfRecordedSlowness")

// TestLawsOfRecordedSlowness holds random jobs to three laws: health is cleared, a fault anywhere shows, and less
// evidence clears nothing. No fault may be taken for the other.
func TestLawsOfRecordedSlowness(t *testing.T) {
	for _, planted := range []string{"", "taking turns", diagnosis.Late, diagnosis.SlowLink} {
		outcomes := map[string]int{}
		for seed := range *recordedJobs {
			random := rand.New(rand.NewPCG(uint64(seed), 36))
			j := ringJob{ranks: 2 + random.IntN(11), steps: 20 + random.IntN(60), jitter: 1 + 9*random.Float64()}
			j.sockets, j.latest = random.IntN(2) == 0, random.IntN(2)*j.steps/2
			guilty := random.IntN(j.ranks)
			want := "CLEAR"
			switch planted {
			case "taking turns":
				j.ranks, j.jitter, j.sockets, j.takesTurns = 3, 2, true, true
			case diagnosis.Late:
				j.late, want = onRank(guilty, 40+100*random.Float64(), 0), fmt.Sprint("late", []int{guilty}, []int(nil))
			case diagnosis.SlowLink:
				j.slowdown = onRank(guilty, 8+12*random.Float64(), 1)
				want = fmt.Sprint("slow-link", []int{}, []int{guilty, (guilty + 1) % j.ranks})
			}
			recordings := j.recordings(seed)
			d := diagnoseTimes(t, recordings)
			got := string(d.Verdict)
			if len(d.Findings) == 1 {
				got = fmt.Sprint(d.Findings[0].Kind, d.Findings[0].Ranks, d.Findings[0].Ends)
			}
			switch {
			case got == want:
				outcomes["right"]++
			case d.Verdict == answer.Undecided:
				outcomes["undecided"]++
			default:
				outcomes["wrong"]++
				t.Logf("seed %d: want %s, got %s", seed, want, d.Summary)
			}
			if want != "CLEAR" && diagnoseTimes(t, slices.Delete(recordings, guilty, guilty+1)).Verdict == answer.Clear {
				t.Errorf("seed %d: without the recording of rank %d, the job is cleared", seed, guilty)
			}
		}
		t.Logf("%q: %v", planted, outcomes)
		if 100*outcomes["wrong"] >= *recordedJobs || 10*outcomes["right"] < 9**recordedJobs {
			t.Errorf("%d jobs with %q gave %v", *recordedJobs, planted, outcomes)
		}
	}
}

// asTrees has a job's all-reduces run as trees, but for every so many. On the odd ranks, which are the leaves, NCCL
// then reports the end at once.
func asTrees(recordings []*recording.Recording, ringEvery int) []*recording.Recording {
	for rank, r := range recordings {
		r.Comms[0].Links = nil
		for i := range r.Ops {
			op := &r.Ops[i]
			if i%ringEvery == ringEvery-1 {
				continue
			}
			op.Algorithm = "TREE"
			if rank%2 == 1 {
				op.GPUTime = 3 * time.Microsecond
			}
		}
	}
	return recordings
}

func TestAKernelThatEndsEarlyIsNoLateRank(t *testing.T) {
	const never = 1000
	diagnose := func(j ringJob, ranksOfHost, ringEvery int) *diagnosis.Diagnosis {
		j.ranks, j.steps, j.jitter = 8, 30, 1
		recordings := asTrees(j.recordings(1), ringEvery)
		for rank, r := range recordings {
			host := rank / ranksOfHost
			r.Host, r.Comms[0].Nodes = fmt.Sprint("node", host), j.ranks/ranksOfHost
			r.Started = time.Unix(1_800_000_000, 0).Add(time.Duration(host) * time.Hour)
		}
		return diagnoseTimes(t, recordings)
	}
	healthy, lateRank := ringJob{}, ringJob{late: onRank(5, 40, 0)}
	lateHost := ringJob{late: where(func(rank, _ int) bool { return rank/2 == 1 }, 40, 0)}
	expect(t, diagnose(healthy, 8, never), answer.Clear, "")
	expect(t, diagnose(lateRank, 8, never), answer.Found, "rank 5 is late in 29 of 29 steps", 5)
	expect(t, diagnose(healthy, 2, 10), answer.Clear, "")
	expect(t, diagnose(lateHost, 2, 10), answer.Found, "is late", 2, 3)
	expect(t, diagnose(lateRank, 4, never), answer.Found, "is late", 5)
	expect(t, diagnose(healthy, 4, never), answer.Undecided, "whether a whole host is late")
	expect(t, diagnose(lateHost, 2, never), answer.Undecided, "NCCL_ALGO=Ring")
}

func TestARankThatMayHaveWaitedInABatchIsNotNamed(t *testing.T) {
	// Each step begins with an exchange between two ranks, whose end NCCL reports at once.
	diagnose := func(peerOf func(rank int) int) *diagnosis.Diagnosis {
		dumps := make([]*tracetest.Dump, 8)
		for rank := range dumps {
			half := []int{0, 1, 2, 3}
			if rank >= 4 {
				half = []int{4, 5, 6, 7}
			}
			name := fmt.Sprint(1 + rank/4)
			d := &tracetest.Dump{Groups: map[string][]int{"0": {0, 1, 2, 3, 4, 5, 6, 7}, name: half}}
			for range 10 {
				d.Add("0", fmt.Sprintf("send %d->%d", rank, peerOf(rank)), 100, done)["joined"] = true
				d.Add("0", fmt.Sprintf("recv %d<-%d", rank, peerOf(rank)), 100, done)
				entry := d.Add(name, "all_reduce", 1000, done)
				if rank >= 4 && rank != 5 {
					entry["duration_ms"] = 20.0
				}
			}
			dumps[rank] = d
		}
		recordings := recordingsOf(dumps)
		for _, r := range recordings {
			for i := range r.Ops {
				r.Ops[i].Kernel = r.Ops[i].Group + 1
				if r.Ops[i].Verb == "recv" {
					r.Ops[i].GPUStart, r.Ops[i].At = r.Ops[i-1].GPUStart, r.Ops[i-1].At
				}
			}
		}
		return diagnoseTimes(t, recordings)
	}
	expect(t, diagnose(func(rank int) int { return rank ^ 1 }), answer.Found, "rank 5 is late", 5)
	expect(t, diagnose(func(rank int) int { return rank ^ 4 }), answer.Undecided, "it may itself have waited")
}

func TestALinkThatMayOnlyHaveWaitedIsLeftOpen(t *testing.T) {
	// With one transfer to an operation, all of a link's time may be a wait, unless the kernels show that there was none.
	for latest, verdict := range map[int]answer.Verdict{0: answer.Found, 12: answer.Undecided} {
		recordings := ringJob{ranks: 4, steps: 30, jitter: 1, slowdown: onRank(2, 10, 1), latest: latest}.recordings(1)
		for _, r := range recordings {
			r.Comms[0].Links[0].Stalled = r.Comms[0].Links[0].Busy
		}
		expect(t, diagnoseTimes(t, recordings), verdict, "the network link from rank 2 on node2 to rank 3 on node3")
	}
}

func TestEachOfSeveralJobsInAFolderIsTimed(t *testing.T) {
	late := ringJob{ranks: 4, steps: 30, jitter: 1, late: onRank(1, 50, 0)}.recordings(1)
	beside := ringJob{ranks: 4, steps: 30, jitter: 1}.recordings(2)
	for _, r := range beside {
		r.PID += 100
		r.Comms[0].Hash++
		r.Started = r.Started.Add(time.Second)
	}
	expect(t, diagnoseTimes(t, append(late, beside...)), answer.Found, "in the job of pid 1000 on node0", 1)
}
