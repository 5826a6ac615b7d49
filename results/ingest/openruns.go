package ingest

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"ncclbench/results"
	"ncclbench/results/units"
)

// These bound the memory that any log can take.
const (
	maxOpenRuns        = 1024
	maxInterleavedRows = 50_000
	maxRanks           = 1 << 17
	maxComments        = 256 // notes, settings or labels, in one run
)

// A footerPart says how much of its footer a run has had.
type footerPart int

const (
	noFooter       footerPart = iota
	hadOutOfBounds            // "Out of bounds values", the footer's first line
	hadAverage                // "Avg bus bandwidth", its last line
)

// A logRun is a run whose lines are still arriving.
type logRun struct {
	draft
	// header is the last of the opening lines that the run has had, and footer the last of the closing lines.
	header headerPart
	footer footerPart

	hasRank  map[int]bool
	lastSize int64 // -1 before the first row
	// rows and unreadable count the rows that were read, and those that could not be.
	rows, unreadable int
	// isGuessed says that the run's table, or some of its lines, may be another run's.
	isGuessed bool
}

func (run *logRun) takesRows() bool   { return run.layout != nil && run.footer == noFooter }
func (run *logRun) awaitsTable() bool { return run.layout == nil && run.footer == noFooter }

// awaits reports whether a part of a header can still be the run's.
func (run *logRun) awaits(part headerPart) bool {
	return run.header < part && run.layout == nil && run.End == nil
}

// note adds a note once.
func (run *logRun) note(text string) {
	if len(run.Notes) < maxComments && !slices.Contains(run.Notes, text) {
		run.Notes = append(run.Notes, text)
	}
}

// last returns the last open run that fits, or nil.
func (t *textReader) last(fits func(*logRun) bool) *logRun {
	for _, run := range slices.Backward(t.open) {
		if fits(run) {
			return run
		}
	}
	return nil
}

// table returns the last open run that is taking rows, or nil.
func (t *textReader) table() *logRun { return t.last((*logRun).takesRows) }

// startRun opens a run. The runs before it end here, unless all are still starting up.
func (t *textReader) startRun() (*logRun, error) {
	pastStartUp := func(run *logRun) bool { return run.layout != nil || run.End != nil }
	if len(t.open) >= maxOpenRuns || t.last(pastStartUp) != nil {
		if err := t.endRuns(); err != nil {
			return nil, err
		}
	}
	run := &logRun{lastSize: -1, hasRank: map[int]bool{}}
	run.Context = results.Context{Tool: cmp.Or(t.tool, "nccl-tests"), Backend: results.BackendNCCL}
	if t.command != "" {
		run.Collective = t.command
		run.Inferred = []string{inferredCollective}
	}
	t.open = append(t.open, run)
	return run, nil
}

// beginTable gives a layout to a run that waits for one, or to a new run.
func (t *textReader) beginTable(l *layout) (run *logRun, err error) {
	t.abandonPending()
	run = t.last((*logRun).awaitsTable)
	// A run that died while starting up does not own the table of a later one. One that has listed its ranks, and
	// told of no failure, was only slow.
	anyEnded := t.last(func(run *logRun) bool { return run.footer != noFooter }) != nil
	if run == nil || anyEnded && (run.Context.Ranks == nil || run.End != nil) {
		if run, err = t.startRun(); err != nil {
			return nil, err
		}
	}
	for _, other := range t.open {
		if other != run && (other.takesRows() || other.awaitsTable() && other.Context.Ranks != nil) {
			run.isGuessed, other.isGuessed = true, true
		}
	}
	t.command = ""
	run.setLayout(l)
	return run, nil
}

// setLayout also takes from the columns the settings that add them, and notes what the columns cannot tell.
func (run *logRun) setLayout(l *layout) {
	run.layout = l
	s := &run.Settings
	s.CPUTime = slices.Contains(l.columns, "cputime")
	s.Timestamps = slices.Contains(l.columns, "timestamp")
	s.Tuning = slices.Contains(l.columns, "impl")
	s.ShowAlgo = slices.Contains(l.columns, "algo") && !s.Tuning
	s.PerIter = slices.Contains(l.columns, "i_min")
	if s.PerIter {
		run.note("the i_min, i_max, i_p99 and i_cv% columns are not imported; " +
			"the JSON file of -J holds the times behind them.")
	}
	if s.CPUTime {
		run.note("the log has CPU times (-C 1); full times are inferred from algbw, and are unknown under 1 GB/s.")
	}
	printsError := !slices.Contains(l.columns, "#wrong")
	if l.other != nil {
		printsError = has(l.other.columns, fieldError)
		if !has(l.other.columns, fieldBusBW) {
			run.note("the table has no column of bus bandwidth, so a bus bandwidth of 0 here means that it is unknown.")
		}
	}
	if printsError {
		run.note("this layout prints the largest error, not a count: " +
			"wrong is 1 where the error is beyond nccl-tests' tolerance.")
	}
}

// owner picks the run that a row of a size belongs to. Each of several interleaved runs goes up in size, so it is the
// run that the row continues most closely. If the row continues none, it is the run with the fewest rows.
func (t *textReader) owner(size int64) *logRun {
	var closest, shortest *logRun
	for _, run := range t.open {
		if !run.takesRows() {
			continue
		}
		if run.lastSize < size && (closest == nil || run.lastSize > closest.lastSize) {
			closest = run
		}
		if shortest == nil || run.rows < shortest.rows {
			shortest = run
		}
	}
	return cmp.Or(closest, shortest)
}

// addRow gives a row to a run. If too many rows are held, the earlier ones are sent first: the new row itself must
// wait, since a comment or the line of its other placement may yet add to it.
func (t *textReader) addRow(run *logRun, row results.Row) (err error) {
	t.heldRows++
	if t.heldRows > mostHeldRows && !t.holdsAllRows {
		err = t.sendHeldRows(run)
	}
	run.add(row)
	run.rows++
	return err
}

// sendHeldRows passes on the rows of a long run. Interleaved runs must wait for their ends.
func (t *textReader) sendHeldRows(run *logRun) error {
	interleaved := t.last(func(other *logRun) bool { return other != run && other.layout != nil }) != nil
	if interleaved && t.heldRows > maxInterleavedRows {
		return fmt.Errorf("line %d: interleaved runs have more than %d rows\nsplit the log by process first",
			t.line, maxInterleavedRows)
	}
	if interleaved {
		return nil
	}
	for _, other := range t.open {
		if other == run {
			continue
		}
		if err := t.out.finish(&other.draft); err != nil {
			return err
		}
	}
	t.open = []*logRun{run}
	t.heldRows = 0
	return t.out.sendRows(&run.draft)
}

// endRuns ends all open runs.
func (t *textReader) endRuns() error {
	t.abandonPending()
	open := t.open
	t.open, t.continued = nil, nil
	t.heldRows, t.heldRanks = 0, 0
	clear(t.hosts)
	withTables := slices.DeleteFunc(slices.Clone(open), func(run *logRun) bool { return run.layout == nil })
	interleaved := len(withTables) > 1
	if interleaved {
		noteInterleaving(withTables)
	}
	for _, run := range open {
		run.endOtherTable()
		run.noteMissingRows(interleaved)
		if err := t.out.finish(&run.draft); err != nil {
			return err
		}
	}
	return nil
}

// noteInterleaving marks runs that wrote to the log at once. They are copies of one command, so all have as many
// ranks as the one whose list of ranks is the most complete. Among several hosts, a run whose rows were guessed loses
// its list, lest one host be blamed for another's figures.
func noteInterleaving(runs []*logRun) {
	const mostNamed = 8
	ranks := 0
	var hosts []string
	for _, run := range runs {
		ranks = max(ranks, run.Context.RankCount)
		for _, rank := range run.Context.Ranks {
			hosts = append(hosts, rank.Host)
		}
	}
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	for _, run := range runs {
		run.Context.RankCount = ranks
		run.note(fmt.Sprintf("%d separate runs wrote to this log at once, as when mpirun starts a build without MPI; "+
			"which of them a row belongs to is inferred from the order of sizes.", len(runs)))
		if run.isGuessed && len(hosts) > 1 {
			run.Context.Ranks = nil
			run.note("the log does not tell which of " + units.Abridge(hosts, mostNamed) + " this run was on; " +
				"label the lines, as mpirun --tag-output and srun --label do.")
		}
	}
}

// noteMissingRows notes signs that the log lacks rows. The footer's average is that of all busbw cells.
func (run *logRun) noteMissingRows(interleaved bool) {
	notes := run.latestNotes()
	if run.unreadable > 0 {
		*notes = append(*notes, fmt.Sprintf("%d of the log's rows could not be read.", run.unreadable))
	}
	// The footer can be held against the rows only if both are of one group of one run.
	split := slices.ContainsFunc(run.Context.Ranks, func(r results.Rank) bool { return r.Group != 0 })
	if run.End == nil || run.measurements == 0 || run.footer != hadAverage || interleaved || split {
		return
	}
	const roundingGBs, tolerance = 0.01, 0.01
	mean := run.meanBusBW()
	if math.Abs(mean-run.End.AvgBusBW) > roundingGBs+tolerance*mean {
		*notes = append(*notes, fmt.Sprintf(
			"the rows average %.4g GB/s but the footer says %.4g, so rows may be missing from the log.",
			mean, run.End.AvgBusBW))
	}
}
