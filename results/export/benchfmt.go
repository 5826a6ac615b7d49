package export

import (
	"bufio"
	"cmp"
	"fmt"
	"strings"

	"golang.org/x/perf/benchfmt"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
)

// benchEncoder writes Go's format of benchmarks. benchstat sets apart results whose configuration
// differs, so that has only the backend, any kernel and the labels, and none of what people compare.
type benchEncoder struct {
	out *bufio.Writer
	w   *benchfmt.Writer
}

func newBenchEncoder(out *bufio.Writer) encoder { return benchEncoder{out, benchfmt.NewWriter(out)} }

func (benchEncoder) begin(*openRun) error { return nil }
func (benchEncoder) close() error         { return nil }

// benchWord makes text one word of a benchmark's name, in which slashes set the parts apart.
func benchWord(text string) string {
	words := strings.Fields(strings.ReplaceAll(results.Plain(text), "/", " "))
	return strings.Join(words, "_")
}

func benchConfig(run *openRun) []benchfmt.Config {
	backend := benchWord(cmp.Or(run.Context.Backend, results.BackendNCCL))
	config := []benchfmt.Config{{Key: "backend", Value: []byte(backend), File: true}}
	if kernel := run.Settings.KernelLaunch(); kernel != "" {
		config = append(config, benchfmt.Config{Key: "kernel", Value: []byte(results.Plain(kernel)), File: true})
	}
	for _, name := range labelNames(run) {
		value := results.Plain(run.Context.Labels[name])
		config = append(config, benchfmt.Config{Key: "label-" + strings.ToLower(name), Value: []byte(value), File: true})
	}
	return config
}

func (e benchEncoder) row(run *openRun, row results.Row) error {
	if !run.kind.Comparable || row.Part != nil {
		return nil
	}
	result := benchfmt.Result{Config: benchConfig(run), Iters: max(run.Settings.Iters, 1)}
	for placement, m := range row.Placements {
		if m.Wrong > 0 || m.Judged() <= 0 {
			fmt.Fprintf(e.out, "# %s at %d bytes, %s, is left out: its data was wrong, or its time is unknown\n",
				benchWord(run.Collective), row.Size, placement)
			continue
		}
		result.Name = fmt.Appendf(nil, "NCCL/collective=%s/ranks=%d/type=%s/redop=%s/root=%d/placement=%s/size=%d",
			benchWord(describe.Collective(run.Collective)), describe.RankCount(&run.Run),
			benchWord(row.Type), benchWord(cmp.Or(row.Op, "none")), row.Root, placement, row.Size)
		result.Values = []benchfmt.Value{{Value: 1e3 * m.Judged(), Unit: "ns/op"}}
		if m.BusBW > 0 {
			result.Values = append(result.Values, benchfmt.Value{Value: 1e3 * m.BusBW, Unit: "MB/s"})
		}
		if err := e.w.Write(&result); err != nil {
			return err
		}
	}
	return nil
}

func (e benchEncoder) end(run *openRun) error {
	var problems []string
	if claim := describe.RunClaim(&run.Run, run.checks); claim.Outcome != answer.Held && claim.Word != answer.Unchecked {
		problems = append(problems, claim.Evidence)
	}
	if !run.kind.Comparable {
		problems = append(problems, "it is "+run.kind.Noun+", which this format cannot hold, and is left out")
	}
	for _, problem := range problems {
		fmt.Fprintf(e.out, "# run %d: %s\n", run.number, results.Plain(problem))
	}
	return nil
}
