package diagnosis_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/export"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace/tracetest"
)

var (
	maybeRunning = diagnosis.Options{}
	hung         = diagnosis.Options{Hung: true}
)

// expect checks a diagnosis's verdict and culprits, and that its text says something.
func expect(t *testing.T, d *diagnosis.Diagnosis, verdict answer.Verdict, says string, culprits ...int) {
	t.Helper()
	var text bytes.Buffer
	if err := export.WriteAnswer(&text, export.Table, d.Answer()); err != nil {
		t.Fatal(err)
	}
	if d.Verdict != verdict || !slices.Equal(d.Culprits, culprits) || !strings.Contains(text.String(), says) {
		t.Errorf("want %s of %v, with %q; got %s of %v:\n%s", verdict, culprits, says, d.Verdict, d.Culprits, &text)
	}
}

// files gives the job's dumps, as if it had run some seconds later.
func (j job) files(prefix string, seconds int) folder {
	f := folder{}
	for rank, d := range j {
		if d == nil {
			continue
		}
		moved := tracetest.Dump{Groups: d.Groups}
		for _, entry := range d.Entries {
			entry = maps.Clone(entry)
			entry["time_created_ns"] = entry["time_created_ns"].(int) + seconds*1e9
			moved.Entries = append(moved.Entries, entry)
		}
		f[fmt.Sprint(prefix, rank)] = moved.Pickle()
	}
	return f
}

func joined(folders ...folder) folder {
	all := folder{}
	for _, f := range folders {
		maps.Copy(all, f)
	}
	return all
}

func TestAWaitIsProvenOnlyOnceTheJobHasStopped(t *testing.T) {
	waitedFor := func(seconds float64, ranks ...int) folder {
		j := newJob(8)
		for _, rank := range ranks {
			entry := j.add("0", "all_reduce", "started", rank)
			entry["time_discovered_started_ns"] = entry["time_created_ns"].(int) + int(seconds*1e9)
		}
		return j.files("job/rank_", 0)
	}
	const caveat = "rank 2 is behind, and has not called all_reduce #9 of the default group; this matters only if"
	expect(t, waitedFor(0.2, 0, 1, 3).diagnose(t, maybeRunning), answer.Undecided, caveat)
	expect(t, waitedFor(0.2, 0, 1, 3).diagnose(t, hung), answer.Found, "rank 2 never called", 2)
	expect(t, waitedFor(0, 0, 1, 2, 3).diagnose(t, maybeRunning), answer.Undecided, "only if the job is stuck")
	expect(t, waitedFor(0).diagnose(t, hung), answer.Undecided, "its dumps show no rank that waits")
	certainties := map[float64]nccllog.Certainty{0: nccllog.Likely, 60: nccllog.Likely, 601: nccllog.Proven}
	for seconds, certainty := range certainties {
		d := waitedFor(seconds, 0, 1, 3).diagnose(t, maybeRunning)
		if !d.Failed || d.Findings[0].Certainty != certainty || strings.Contains(d.Summary, caveat) == (seconds > 600) {
			t.Errorf("after %v s of a timeout of 600 s, got %+v", seconds, d.Findings)
		}
	}
}

// hangsOn gives a job in which, after some steps, one rank does not call an all-reduce.
func hangsOn(absent, steps int) job {
	j := newJob(steps)
	j.add("0", "all_reduce", pending, slices.Delete([]int{0, 1, 2, 3}, absent, absent+1)...)
	return j
}

func TestAttemptsAreToldApart(t *testing.T) {
	// Rank 2 dies in the second attempt, and its dump of the first stays. That went further, with another size.
	first, second := newJob(5), hangsOn(2, 5)
	first[2].Add("0", "all_reduce", 7, done)
	second[2] = nil
	for _, seconds := range []int{40, 3600} {
		files := joined(first.files("job/rank_", 0), second.files("job/rank_", seconds))
		expect(t, files.diagnose(t, maybeRunning), answer.Found, "older than the others, and is left out", 2)
	}

	healthy := newJob(3)
	healthy[2] = nil
	files := joined(first.files("job/rank_", 0), healthy.files("job/rank_", 3600))
	expect(t, files.diagnose(t, maybeRunning), answer.Undecided, "rank 2 is from an earlier attempt")

	files = joined(hangsOn(1, 5).files("job/a/rank_", 0), hangsOn(3, 5).files("job/b/rank_", 2))
	expect(t, files.diagnose(t, hung), answer.Found, "failed too: rank 1 never called", 3)

	// The first attempt's log must not stand in for a dump of the second.
	files = joined(newJob(3).files("job/a/rank_", 0), second.files("job/b/rank_", 60))
	files["job/a/out.log"] = timeoutLog(6, 2)
	expect(t, files.diagnose(t, maybeRunning), answer.Found, "rank 2 probably died", 2)

	// A later dump of the same processes shows that the wait was over.
	over := newJob(6)
	files = joined(hangsOn(1, 5).files("job/noon/rank_", 0), over.files("job/night/rank_", 0))
	expect(t, files.diagnose(t, maybeRunning), answer.Clear, "4 of 4 ranks")

	files = folder{"job/attempt_0/out.log": timeoutLog(5, 0, 1, 3), "job/attempt_1/out.log": timeoutLog(9, 0, 2, 3)}
	expect(t, files.diagnose(t, maybeRunning), answer.Found, "only attempt 1 is explained", 1)
}

func TestDumpsThatDoNotShowTheLoggedTimeoutAreLeftOut(t *testing.T) {
	log := folder{"job/out.log": timeoutLog(5, 0, 1, 3)}
	for _, dumps := range []job{newJob(2), newJob(5), newJob(9), hangsOn(1, 7)} {
		d := joined(log, dumps.files("job/rank_", 0)).diagnose(t, maybeRunning)
		expect(t, d, answer.Found, "do not show the timeout that the logs do", 2)
	}
	files := joined(log, hangsOn(1, 7).files("job/rank_", 0))
	expect(t, files.diagnose(t, maybeRunning), answer.Found, "a failure too: rank 1 is behind", 2)

	// A log that each attempt appends to ends with the timeout that the dumps show.
	files["job/out.log"] = slices.Concat(timeoutLog(5, 0, 1, 3), timeoutLog(8, 0, 2, 3))
	expect(t, files.diagnose(t, maybeRunning), answer.Found, "rank 1 never called all_reduce #8", 1)
}

// delay makes the job's calls a microsecond later, since no two processes make theirs at the very same times.
func (j job) delay() {
	for _, d := range j {
		for i := 0; d != nil && i < len(d.Entries); i++ {
			d.Entries[i]["time_created_ns"] = d.Entries[i]["time_created_ns"].(int) + 1000
		}
	}
}

func TestDumpsNumberedWithinHostsBlameNobody(t *testing.T) {
	for _, names := range [][2]string{{"job/a/rank_", "job/b/rank_"}, {"job/hostA_", "job/hostB_"}} {
		j := hangsOn(2, 5)
		job{j[2], j[3]}.delay()
		files := joined(job{j[0], j[1]}.files(names[0], 0), job{j[2], j[3]}.files(names[1], 0))
		expect(t, files.diagnose(t, hung), answer.Undecided, "numbered within each host")
	}
	// Two whole jobs that ran at once are not two hosts.
	other := newJob(5)
	other.delay()
	files := joined(hangsOn(2, 5).files("job/a/rank_", 0), other.files("job/b/rank_", 0))
	expect(t, files.diagnose(t, hung), answer.Found, "rank 2 never called", 2)
}

func TestOneDumpGivesNoCause(t *testing.T) {
	d := job{hangsOn(2, 3)[0]}.files("job/rank_", 0).diagnose(t, hung)
	expect(t, d, answer.Found, "the cause cannot be told without their dumps")
}

// timeoutLog has the watchdog's line of each rank that timed out in an all-reduce.
func timeoutLog(seq int, ranks ...int) []byte {
	var log []byte
	for _, rank := range ranks {
		log = fmt.Appendf(log, "[rank%d]:[E1226 10:00:00.1 ProcessGroupNCCL.cpp:689] [Rank %[1]d] Watchdog caught "+
			"collective operation timeout: WorkNCCL(SeqNum=%d, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, "+
			"Timeout(ms)=12000) ran for 12044 milliseconds before timing out.\n", rank, seq)
	}
	return log
}

func TestGloosEntriesAreOverOnceRetired(t *testing.T) {
	gloo := func(lastRetired bool, inLast ...int) folder {
		j := newJob(0)
		for _, rank := range slices.Concat([]int{0, 1, 2, 3, 0, 1, 2, 3}, inLast) {
			entry := j.add("0", "all_reduce", pending, rank)
			entry["profiling_name"], entry["retired"] = "gloo:all_reduce", lastRetired || len(j[rank].Entries) < 3
		}
		return j.files("job/rank_", 0)
	}
	expect(t, gloo(true, 0, 1, 2, 3).diagnose(t, maybeRunning), answer.Clear, "3 collectives were compared")
	expect(t, gloo(false, 0, 1, 3).diagnose(t, maybeRunning), answer.Found, "has not called all_reduce #3", 2)
	// Gloo also retires what has timed out.
	expect(t, gloo(true, 0, 1, 3).diagnose(t, hung), answer.Found, "never called all_reduce #3", 2)
	expect(t, gloo(true, 0, 1, 3).diagnose(t, maybeRunning), answer.Undecided, "the dump of rank 2 ends before")
}

// splitLogs gives the logs of four ranks on NCCL 2.21, which split their communicator once for each list of
// colours, and then call an all-reduce of a size of its own on each part. A colour of -1 stays out.
func splitLogs(wrongRank int, splits ...[4]int) folder {
	f := folder{}
	for rank := range 4 {
		prefix := fmt.Sprintf("h:%d:1 [%d] NCCL INFO ", 100+rank, rank)
		log := fmt.Appendf(nil, "%sncclCommInitRank comm 0x5 rank %d nranks 4 cudaDev %[2]d nvmlDev 0 busId 1 "+
			"commId 0xabc - Init COMPLETE\n", prefix, rank)
		for i, colors := range splits {
			if colors[rank] < 0 {
				continue
			}
			count := 8 << i
			if rank == wrongRank {
				count++
			}
			log = fmt.Appendf(log, "%sncclCommSplit comm 0x6%d rank %d nranks 2 cudaDev %d nvmlDev 0 busId 1 parent 0x5 "+
				"color %d key 0 commId 0xde%[5]d - Init COMPLETE\n",
				prefix, i, min(1, rank-slices.Index(colors[:], colors[rank])), rank, colors[rank])
			log = fmt.Appendf(log, "%sAllReduce: opCount 0 sendbuff 0x1 recvbuff 0x2 count %d datatype 7 op 0 root 0 "+
				"comm 0x6%d [nranks=2] stream 0x3\n", prefix, count, i)
		}
		f[fmt.Sprintf("job/rank%d.log", rank)] = log
	}
	return f
}

func TestUnnumberedSplitsAreCounted(t *testing.T) {
	const nobody, hashA, hashB = -1, 91234567, 81234567
	halves, across := [4]int{0, 0, 1, 1}, [4]int{0, 1, 0, 1}
	expect(t, splitLogs(nobody, halves, halves, across).diagnose(t, maybeRunning), answer.Clear, "6 collectives")
	expect(t, splitLogs(3, halves).diagnose(t, maybeRunning), answer.Found, "ranks 2-3 called different sizes", 2, 3)
	pyTorch := splitLogs(nobody, [4]int{hashA, hashA, -1, -1}, [4]int{-1, hashB, hashB, -1}, [4]int{hashA, hashA, -1, -1})
	expect(t, pyTorch.diagnose(t, maybeRunning), answer.Clear, "3 collectives")
	uneven := splitLogs(nobody, [4]int{0, 0, -1, -1}, [4]int{-1, 0, 0, -1})
	expect(t, uneven.diagnose(t, maybeRunning), answer.Undecided, "does not tell the splits")
}

func TestTracesThatSayNothingClearNothing(t *testing.T) {
	whole := generate(rand.New(rand.NewPCG(1, 1)), noFault, 0).dumps[0]
	empty := (&tracetest.Dump{}).Pickle()
	for says, files := range map[string]folder{
		"2 Flight Recorder dumps could not be read": {"job/rank_0": whole.Pickle()[:900], "job/rank_1": {}},
		"dump of ranks 0-1 is empty":                {"job/rank_0": empty, "job/rank_1": empty},
		"1 profile could not be read":               {"job/rank0.json": []byte(`{"traceEvents": [{"name": "a"`)},
		"1 Flight Recorder dump could not be read":  {"job/rank_3": whole.Pickle()}, // it uses a group of ranks 0-1
		"there is no profile of rank 1": {
			"job/rank0.json": []byte(`{"distributedInfo": {"rank": 0, "world_size": 2}, "traceEvents": []}`),
		},
	} {
		expect(t, files.diagnose(t, maybeRunning), answer.Undecided, says)
	}
}

func TestTheSharedFailingJobs(t *testing.T) {
	const shared = "../../../shared/failing"
	if _, err := os.Stat(shared); err != nil {
		t.Skip("the failing cases are not beside this checkout")
	}
	for name, want := range map[string]struct {
		verdict  answer.Verdict
		says     string
		culprits []int
	}{
		"all-dumps-cut":              {answer.Undecided, "ranks 0-1, 3 could be read", nil},
		"wrong-size-dump-missing":    {answer.Undecided, "no Flight Recorder dump of rank 3", nil},
		"midflight-one-behind":       {answer.Undecided, "rank 2 is behind", nil},
		"restart-stale-dump":         {answer.Found, "rank 2 probably died", []int{2}},
		"restart-false-mismatch":     {answer.Found, "rank 2 probably died", []int{2}},
		"hang-then-healthy":          {answer.Found, "attempt 1 of 2", []int{2}},
		"late-behind-big-collective": {answer.Found, "about 60 ms a step", []int{1}},
		"gloo-healthy":               {answer.Clear, "6 collectives", nil},
		"gloo-hang":                  {answer.Found, "all_reduce #6", []int{2}},
		"old-splits":                 {answer.Clear, "30 collectives", nil},
	} {
		expect(t, diagnose(t, filepath.Join(shared, "explain-"+name)), want.verdict, want.says, want.culprits...)
	}
}
