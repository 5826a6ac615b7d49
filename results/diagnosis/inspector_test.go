package diagnosis_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/trace/tracetest"
)

// inspected gives what Inspector writes of a job.
func inspected(in tracetest.Inspector, dumps []*tracetest.Dump) folder {
	f := folder{}
	for rank, d := range dumps {
		f[fmt.Sprintf("job/node%d-pid%d.log", rank/4, 1000*(in.Run+1)+rank)] = in.Output(d, rank)
	}
	return f
}

var rank5IsLate = timedJob{ranks: 8, steps: 30, jitter: 1, late: where(func(r, _ int) bool { return r == 5 }, 40, 0)}

func TestInspectorShowsSlownessAndMismatches(t *testing.T) {
	healthy := timedJob{ranks: 8, steps: 30, jitter: 1}
	slow := healthy
	slow.slowdown = where(func(pair, _ int) bool { return pair == 2 }, 4, 1)
	for _, in := range []tracetest.Inspector{{}, {Old: true}, {Verbose: true, AtEnd: true}} {
		diagnose := func(dumps []*tracetest.Dump) *diagnosis.Diagnosis {
			return inspected(in, dumps).diagnose(t, maybeRunning)
		}
		expect(t, diagnose(rank5IsLate.dumps(1)), answer.Found, "rank 5 is pid 1005 on node1", 5)
		expect(t, diagnose(slow.dumps(1)), answer.Found, "communicator 0x1a3 (ranks 4-5) is slow")
		dumps := healthy.dumps(1)
		expect(t, diagnose(dumps), answer.Undecided, "no rank is seen to be late, but Inspector writes only")
		dumps[6].Entries[9]["input_sizes"] = []any{[]any{2}}
		expect(t, diagnose(dumps), answer.Found, "rank 6 called another size: all_reduce of 8 bytes", 6)
	}
}

func TestInspectorAccusesNobodyForWhatItLeftOut(t *testing.T) {
	// Rank 4 waits for rank 5 in their pair, and so is as late for the all-reduce of all.
	dumps := rank5IsLate.dumps(1)
	inPairs := func(index int) bool { return index%2 == 0 && index > 0 && index < 58 }
	expect(t, inspected(tracetest.Inspector{Loses: inPairs}, dumps).diagnose(t, maybeRunning),
		answer.Undecided, "may itself have waited in calls whose times are not in the Inspector logs")
	expect(t, inspected(tracetest.Inspector{AtEnd: true}, dumps).diagnose(t, maybeRunning),
		answer.Undecided, "wrote these operations all at once")
	// Without the small all-reduce of all ranks, nothing numbers them.
	expect(t, inspected(tracetest.Inspector{LeastBytes: 8192}, dumps).diagnose(t, maybeRunning),
		answer.Undecided, "pid 1005 on node1 is late")
}

func TestOnlyInspectorsLastRunIsRead(t *testing.T) {
	files := inspected(tracetest.Inspector{}, rank5IsLate.dumps(1))
	second := timedJob{ranks: 4, steps: 9, late: where(func(rank, _ int) bool { return rank == 2 }, 40, 0)}
	maps.Copy(files, inspected(tracetest.Inspector{Run: 1}, second.dumps(1)))
	expect(t, files.diagnose(t, maybeRunning), answer.Found, "as for an earlier run", 2)

	// With NCCL_COMM_ID the runs have the same ids. The earlier run's late rank must not stand in for a missing file.
	files = inspected(tracetest.Inspector{}, rank5IsLate.dumps(1))
	for path, data := range inspected(tracetest.Inspector{Run: 1}, timedJob{ranks: 8, steps: 30}.dumps(1)) {
		files[path] = bytes.ReplaceAll(data, []byte(`"0x2a`), []byte(`"0x1a`))
	}
	delete(files, "job/node1-pid2005.log")
	expect(t, files.diagnose(t, maybeRunning), answer.Undecided, "there is no Inspector log of rank 5")
}

func TestLawInspectorClearsNothingAndBlamesNoBystander(t *testing.T) {
	eachJob(12, append(faults, noFault), func(random *rand.Rand, g generated) {
		lostShare := []float64{0, 0.03, 0.3, 0.8}[random.IntN(4)]
		in := tracetest.Inspector{Old: random.IntN(2) == 0, Verbose: random.IntN(2) == 0, AtEnd: random.IntN(4) == 0}
		in.Loses = func(int) bool { return random.Float64() < lostShare }
		files := inspected(in, g.dumps)
		paths := slices.Sorted(maps.Keys(files))
		if path := paths[random.IntN(len(paths))]; random.IntN(3) == 0 {
			files[path] = files[path][:random.IntN(len(files[path])+1)]
		}
		d := files.diagnose(t, diagnosis.Options{Hung: random.IntN(2) == 0})
		isInnocent := func(rank int) bool { return !slices.Contains(g.culprits(), rank) }
		mayFind := g.fault == isLate || g.fault == onlyOnTime || g.fault == wrongSize
		if d.Verdict == answer.Clear || slices.ContainsFunc(d.Culprits, isInnocent) || d.Failed && !mayFind {
			t.Errorf("rank %d is %s, and %+v lost %v: got %s: %s", g.guilty, g.fault, in, lostShare, d.Verdict, d.Summary)
		}
	})
}

func TestInspectorsFormsGiveOneAnswer(t *testing.T) {
	dumps := rank5IsLate.dumps(1)
	for name, change := range map[string]func([]byte) []byte{
		"cut off":          func(data []byte) []byte { return data[:len(data)-40] },
		"no last newline":  bytes.TrimSpace,
		"spread over rows": func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`,"`), []byte(",\r\n \"")) },
		"with a title":     func(data []byte) []byte { return slices.Concat([]byte("# run 4\n```\n"), data, []byte("```")) },
		"in a list": func(data []byte) []byte {
			return slices.Concat([]byte("["), bytes.ReplaceAll(bytes.TrimSpace(data), []byte("\n"), []byte(",")), []byte("]"))
		},
		"headers once a write": func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte(`,"coll_perf"`), []byte(`,"dump_stats":{"coll_records":1}}`+"\n"+`{"coll_perf"`))
		},
		"infinite bandwidth": func(data []byte) []byte { return bytes.Replace(data, []byte(":1.5"), []byte(":inf"), 1) },
		"uint8": func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte(`_bytes":4,`), []byte(`_bytes":18446744073709551612,`))
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := inspected(tracetest.Inspector{}, dumps)
			files["job/node1-pid1005.log"] = change(files["job/node1-pid1005.log"])
			expect(t, files.diagnose(t, maybeRunning), answer.Found, "rank 5 is late", 5)
		})
	}
	whole := inspected(tracetest.Inspector{}, dumps)
	joined := folder{"job/all.jsonl": bytes.Join(slices.Collect(maps.Values(whole)), nil)}
	expect(t, joined.diagnose(t, maybeRunning), answer.Found, "rank 5 is late", 5)
	whole["job/node1-pid1005.log"] = bytes.ReplaceAll(whole["job/node1-pid1005.log"], []byte("v4.0"), []byte("v9.0"))
	expect(t, whole.diagnose(t, maybeRunning), answer.Undecided, `version "v9.0" of Inspector's format`)
}

func TestInspectorsShortTimesAreNoLatenessUnlessTheyEndWithTheRest(t *testing.T) {
	dumps := timedJob{ranks: 4, steps: 30, jitter: 1}.dumps(1)
	for i := 0; i < len(dumps[3].Entries); i += 2 { // rank 3 is the leaf of a tree
		dumps[3].Entries[i]["duration_ms"] = 0.003
	}
	expect(t, inspected(tracetest.Inspector{}, dumps).diagnose(t, maybeRunning),
		answer.Undecided, "the times of rank 3 are shorter than the others'")
}

func TestReplaysOfOneNumberAreNotCompared(t *testing.T) {
	dumps := timedJob{ranks: 4, steps: 30, jitter: 1}.dumps(1)
	dumps[1].Entries = dumps[1].Entries[:len(dumps[1].Entries)-2]
	for _, d := range dumps {
		for i := range d.Entries {
			d.Entries[i]["input_sizes"] = []any{[]any{100 + i}}
		}
	}
	files := inspected(tracetest.Inspector{}, dumps)
	for path, data := range files {
		files[path] = regexp.MustCompile(`"coll_sn":\d\d`).ReplaceAll(data, []byte(`"coll_sn":10`))
	}
	expect(t, files.diagnose(t, maybeRunning), answer.Undecided, "lack 60 of 90 collectives")
}

func FuzzInspector(f *testing.F) {
	dumps := timedJob{ranks: 2, steps: 2}.dumps(1)
	dumps[0].Add("1", "send 0->1", 8, done)
	dumps[1].Add("1", "recv 1<-0", 8, done)
	for _, in := range []tracetest.Inspector{{}, {Verbose: true, LeastBytes: 8192}} {
		f.Add(in.Output(dumps[0], 0), in.Output(dumps[1], 1))
	}
	whole := tracetest.Inspector{}.Output(dumps[0], 0)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := folder{"job/a.log": whole, "job/b.log": first, "job/c.log": second}.diagnose(t, maybeRunning)
		if d.Answer().Reason == "" {
			t.Error("the answer is empty")
		}
	})
}
