package export

import (
	"bufio"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
)

// The metrics, all gauges in Prometheus's base units.
const (
	metricInfo = iota
	metricPassed
	metricChecked
	metricComplete
	metricStart
	metricTime
	metricAlgBW
	metricBusBW
	metricWrong
)

var metrics = [...]struct{ name, help string }{
	metricInfo:     {"run_info", "What the run was measured on."},
	metricPassed:   {"run_passed", "1 if the run finished, its data was checked, and every check held."},
	metricChecked:  {"run_checked", "1 if the run's data was validated, and 0 if it was not checked."},
	metricComplete: {"run_complete", "1 if the run reached its end."},
	metricStart:    {"run_start_timestamp_seconds", "When the run started."},
	metricTime:     {"time_seconds", "Time of one operation."},
	metricAlgBW:    {"algbw_bytes_per_second", "Algorithm bandwidth."},
	metricBusBW:    {"busbw_bytes_per_second", "Bus bandwidth."},
	metricWrong:    {"wrong_elements", "Wrong elements found by validation."},
}

// mostSeries bounds memory. A sweep of every collective, type and reduction has under half as many.
const mostSeries = 200_000

// prometheusEncoder holds every series until the end, because the format wants
// a metric's series together and each only once. Given too many it writes none,
// as a part would pass for the whole.
type prometheusEncoder struct {
	out    *bufio.Writer
	order  [len(metrics)][]string
	values [len(metrics)]map[string]float64
	series int
}

func newPrometheusEncoder(out *bufio.Writer) encoder { return &prometheusEncoder{out: out} }

// set keeps the last value of a size that was measured again, but adds up wrong elements.
func (e *prometheusEncoder) set(metric int, labels string, value float64) {
	if e.values[metric] == nil {
		e.values[metric] = map[string]float64{}
	}
	earlier, seen := e.values[metric][labels]
	if !seen {
		e.order[metric] = append(e.order[metric], labels)
		e.series++
	}
	if metric == metricWrong {
		value += earlier
	}
	e.values[metric][labels] = value
}

func (e *prometheusEncoder) overflow() error {
	if e.series > mostSeries {
		return tooMany(mostSeries, "series")
	}
	return nil
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// labels writes name and value pairs, each with a comma before it. An empty value is no label.
func labels(pairs ...string) string {
	var b strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			fmt.Fprintf(&b, `,%s="%s"`, pairs[i], labelEscapes.Replace(results.Plain(pairs[i+1])))
		}
	}
	return b.String()
}

// runLabels are the labels that every series of a run has.
func runLabels(run *openRun) string {
	host := ""
	if len(run.Context.Ranks) > 0 {
		host = run.Context.Ranks[0].Host
	}
	text := labels("run", strconv.Itoa(run.number), "collective", run.Collective,
		"ranks", known(float64(describe.RankCount(&run.Run))), "backend", run.Context.Backend, "host", host,
		"kernel", run.Settings.KernelLaunch())
	for _, name := range labelNames(run) {
		text += labels("label_"+name, run.Context.Labels[name])
	}
	return strings.TrimPrefix(text, ",")
}

var labelNameForm = regexp.MustCompile(`^\w+$`)

// labelNames lists the names of a run's --label flags, in order. A name that is no single word can only come from an
// edited file, and is left out.
func labelNames(run *openRun) []string {
	names := slices.Sorted(maps.Keys(run.Context.Labels))
	return slices.DeleteFunc(names, func(name string) bool { return !labelNameForm.MatchString(name) })
}

func (e *prometheusEncoder) begin(run *openRun) error {
	run.sumUp()
	c := run.Context
	e.set(metricInfo, runLabels(run)+labels("nccl", run.ncclVersion(), "driver", c.Driver, "tool", c.Tool,
		"variant", run.Variant, "injected", c.Injected, "inferred", strings.Join(run.Inferred, " ")), 1)
	if !run.Start.IsZero() {
		e.set(metricStart, runLabels(run), float64(run.Start.Unix()))
	}
	return e.overflow()
}

func (e *prometheusEncoder) row(run *openRun, row results.Row) error {
	key := runLabels(run)
	key += labels("size", whole(row.Size), "type", row.Type, "redop", row.Op, "root", strconv.Itoa(row.Root))
	if run.kind.Labels != nil {
		key += labels(run.kind.Labels(&run.Run, row)...)
	}
	for placement, m := range row.Placements {
		key := key + labels("placement", placement)
		if m.TimeUs > 0 {
			e.set(metricTime, key, m.TimeUs/1e6)
		}
		hasAlg, hasBus := measuredBandwidths(run, row, m)
		if hasAlg {
			e.set(metricAlgBW, key, m.AlgBW*1e9)
		}
		if hasBus {
			e.set(metricBusBW, key, m.BusBW*1e9)
		}
		if m.Wrong != results.Unchecked {
			e.set(metricWrong, key, float64(m.Wrong))
		}
	}
	return e.overflow()
}

func (e *prometheusEncoder) end(run *openRun) error {
	checked := !run.isUnchecked()
	e.set(metricPassed, runLabels(run), oneIf(run.verdict().Outcome == answer.Held))
	e.set(metricChecked, runLabels(run), oneIf(checked && run.kind.Measures()))
	e.set(metricComplete, runLabels(run), oneIf(run.isComplete()))
	return e.overflow()
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (e *prometheusEncoder) close() error {
	if err := e.overflow(); err != nil {
		return err
	}
	for i, metric := range metrics {
		if len(e.order[i]) > 0 {
			fmt.Fprintf(e.out, "# HELP ncclbench_%[1]s %[2]s\n# TYPE ncclbench_%[1]s gauge\n", metric.name, metric.help)
		}
		for _, key := range e.order[i] {
			fmt.Fprintf(e.out, "ncclbench_%s{%s} %.12g\n", metric.name, key, e.values[i][key])
		}
	}
	return nil
}
