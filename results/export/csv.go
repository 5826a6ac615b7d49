package export

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"time"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/describe"
)

// writeCSV prints an answer's Records.
func writeCSV(out *bufio.Writer, a *answer.Answer) error {
	records := csv.NewWriter(out)
	for _, record := range a.Records {
		record = slices.Clone(record)
		for i, cell := range record {
			// A negative figure is no formula.
			if _, err := strconv.ParseFloat(cell, 64); err != nil {
				record[i] = inert(cell)
			}
		}
		if err := records.Write(record); err != nil {
			return err
		}
	}
	records.Flush()
	return records.Error()
}

// inert puts an apostrophe before text that a spreadsheet would run as a formula.
func inert(text string) string {
	text = results.Plain(text)
	if trimmed := strings.TrimSpace(text); trimmed != "" && strings.ContainsRune("=+-@", rune(trimmed[0])) {
		return "'" + text
	}
	return text
}

// New columns go at the end.
const csvColumns = "run,collective,ranks,size,count,type,redop,root," +
	"placement,time_us,algbw,busbw,wrong,cpu_time_us,cycle,timestamp," +
	"algorithm,protocol,channels,disturbed," +
	"pair_a,pair_b,outcome," +
	"nccl,backend,variant,inferred,file," +
	"part,part_ranks,calls,traced_us," +
	"alone_us,load_alone_us,load_us,both_us," +
	"slowest_rank,gpu_bytes,host_bytes,shm_bytes,open_files"

// csvEncoder writes a line for each row and placement. Each function below it gives one line of csvColumns.
type csvEncoder struct{ lines *csv.Writer }

func newCSVEncoder(out *bufio.Writer) encoder { return csvEncoder{csv.NewWriter(out)} }

func (e csvEncoder) begin(run *openRun) error {
	if run.number > 1 {
		return nil
	}
	return e.lines.Write(strings.Split(csvColumns, ","))
}

func (e csvEncoder) row(run *openRun, row results.Row) error {
	write := func(placement string, m *results.Measurement) error {
		return e.lines.Write(slices.Concat(
			keyCells(run, row), figureCells(run, row, placement, m), algorithmCells(row), pairCells(run, row),
			originCells(run), partCells(row), besideCells(m), stageCells(row)))
	}
	if row.OutOfPlace == nil && row.InPlace == nil { // a pair that hung
		return write("", &results.Measurement{Wrong: results.Unchecked})
	}
	for placement, m := range row.Placements {
		if err := write(placement, m); err != nil {
			return err
		}
	}
	return nil
}

func (csvEncoder) end(*openRun) error { return nil }

func (e csvEncoder) close() error {
	e.lines.Flush()
	return e.lines.Error()
}

func keyCells(run *openRun, row results.Row) []string {
	return []string{
		strconv.Itoa(run.number), inert(run.Collective), known(float64(describe.RankCount(&run.Run))),
		whole(row.Size), whole(row.Count), inert(row.Type), inert(row.Op), strconv.Itoa(row.Root),
	}
}

func figureCells(run *openRun, row results.Row, placement string, m *results.Measurement) []string {
	algBW, busBW := bandwidthCells(run, row, m, decimal, "")
	var wrong, timestamp string
	if m.Wrong != results.Unchecked {
		wrong = whole(m.Wrong)
	}
	if !row.Time.IsZero() {
		timestamp = row.Time.Format(time.RFC3339)
	}
	return []string{
		placement, known(m.TimeUs), algBW, busBW, wrong, known(m.CPUTimeUs), strconv.Itoa(row.Cycle), timestamp,
	}
}

func algorithmCells(row results.Row) []string {
	algo := cmp.Or(row.Algo, &results.Algo{})
	disturbed := strings.Join(describe.Disturbances(row), "; ")
	return []string{inert(algo.Algorithm), inert(algo.Protocol), known(float64(algo.Channels)), inert(disturbed)}
}

// pairCells has, for a candidate of tune's, its standing as the outcome.
func pairCells(run *openRun, row results.Row) []string {
	pair := row.Pair
	if pair == nil {
		return []string{"", "", inert(string(row.Standing))}
	}
	first := run.Pairs.MemberName(pair.A)
	second := run.Pairs.MemberName(pair.B)
	return []string{inert(first), inert(second), inert(pair.Outcome)}
}

// originCells has, for a kernel's run that is no variant of an experiment, the kernel as its variant.
func originCells(run *openRun) []string {
	variant := cmp.Or(run.Variant, run.Settings.KernelLaunch())
	inferred := strings.Join(run.Inferred, " ")
	return []string{
		inert(run.ncclVersion()), inert(run.Context.Backend), inert(variant), inert(inferred), inert(run.source),
	}
}

func partCells(row results.Row) []string {
	part := cmp.Or(row.Part, &results.Part{})
	return []string{inert(part.Collective), known(float64(part.Ranks)), known(float64(part.Calls)), known(part.TracedUs)}
}

func besideCells(m *results.Measurement) []string {
	beside := cmp.Or(m.Beside, &results.Beside{})
	return []string{known(beside.AloneUs), known(beside.LoadAloneUs), known(beside.LoadUs), known(beside.BothUs)}
}

func stageCells(row results.Row) []string {
	if row.Stage == nil {
		return []string{"", "", "", "", ""}
	}
	taken := row.Stage.Taken
	return []string{
		strconv.Itoa(row.Stage.Slowest), whole(taken.GPU), whole(taken.Host), whole(taken.Shm), whole(taken.Files),
	}
}

func whole(n int64) string { return strconv.FormatInt(n, 10) }
