package files

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"ncclbench/cmd/internal/console"
	"ncclbench/results"
	"ncclbench/results/export"
	"ncclbench/results/fleet"
	"ncclbench/results/ingest"
	"ncclbench/results/kinds"
	"ncclbench/results/trace"
)

// A reader reads the runs of one command's files.
type reader struct {
	// listings has one for each path of the command line.
	listings []*listing
	options  ingest.Options
	warnings *warnings
	// out gets the runs. It is the filter, if --where needs one.
	out    results.Writer
	filter *fleet.Filter

	// onlyMeasured passes over runs that hold no measurement, such as doctor's.
	onlyMeasured bool
	// quietOnFailures says that the command's answer names the runs that failed, so that they need no warning.
	quietOnFailures bool
	// beforeFile, if set, hears of each file before its runs are sent.
	beforeFile func(Source)
	// onBlank, if set, hears of each log that lies among results, and has neither results nor a sign of failure.
	onBlank func(Source)
	// unread names the archives and links that may hold results, but could not be read.
	unread []string
}

// sendTo has the runs that meet the conditions go to w. root is as in fleet.Filter.
func (r *reader) sendTo(w results.Writer, conditions []fleet.Condition, root string) {
	r.out = w
	if len(conditions) > 0 {
		r.filter = fleet.NewFilter(conditions, w)
		r.filter.Root = root
		r.out = r.filter
	}
}

// checkFacts refuses a --where that names a fact which no run has had.
func (r *reader) checkFacts() error {
	if r.filter == nil {
		return nil
	}
	if err := r.filter.CheckFacts(); err != nil {
		return console.Usagef("%w", err)
	}
	return nil
}

// checkWhere refuses a --where that names an unknown fact, or has left no run.
func (r *reader) checkWhere() error {
	if r.filter == nil {
		return nil
	}
	if err := r.filter.Check(); err != nil {
		return console.Usagef("%w", err)
	}
	return nil
}

// readPaths sends the runs of files and folders. It returns the paths whose runs ended well but had no row that could
// be read. A path with no run at all is an error, which comes last.
func (r *reader) readPaths(listings []*listing) (unreadable []string, err error) {
	var noRun error
	for _, l := range listings {
		files, err := r.readFiles(l)
		if err != nil {
			return nil, err
		}
		hasRun, hasResult := false, false
		for _, file := range files {
			hasRun = hasRun || file.runs > 0
			hasResult = hasResult || file.hasResult()
			if file.runs == 0 && file.inFolder {
				r.warnings.skip(file.String())
			}
		}
		if !hasRun {
			noRun = cmp.Or(noRun, noResults(l.path))
		} else if !hasResult {
			unreadable = append(unreadable, Source{Path: l.path}.String())
		}
	}
	return unreadable, noRun
}

func noResults(path string) error {
	return console.Usagef("%s: %w\n"+
		"ncclbench reads its own saved files and tables, the logs, JSON and CSV of nccl-tests and rccl-tests, "+
		"and tables with their titles\n"+
		"text must be UTF-8, or UTF-16 with a byte order mark", Source{Path: path}, ingest.ErrNoResults)
}

// readFiles sends the runs of a listing's files, and says what each file held. A file with no run is no error here.
func (r *reader) readFiles(l *listing) ([]*readFile, error) {
	r.warnings.skip(l.clutter...)
	var files []*readFile
	series := l.seriesOfLogs()
	for _, src := range l.sources {
		if isWriteUp(src, series) || src.inFolder && trace.KindByName(src.Path) == trace.Recording {
			r.warnings.skip(src.String())
			continue
		}
		if r.beforeFile != nil {
			r.beforeFile(src)
		}
		file := &readFile{Source: src, reader: r}
		err := file.read()
		if _, inOutput := errors.AsType[export.WriteError](err); inOutput {
			return nil, err
		}
		if errors.Is(err, ingest.ErrUnrelated) {
			r.warnings.add(src, "skipped: "+ingest.ErrUnrelated.Error()+"; name the file itself to have it read whole")
			continue
		}
		if err != nil && !errors.Is(err, ingest.ErrNoResults) {
			return nil, console.Usagef("cannot read %s: %w", src, err)
		}
		files = append(files, file)
	}
	return files, nil
}

// A readFile is a results.Writer that passes on the runs of one file, and counts them. It warns of what a format such
// as CSV would not show: a run that did not finish, and a flag that the run's own record overrules.
type readFile struct {
	Source
	reader *reader
	// Of all the runs, unmeasured counts those of kinds with no rows, and passed those that held every check.
	runs, unmeasured, passed int
	rows                     int
	// latest is the run being sent, or nil between runs. skipping is set while a run is not passed on.
	latest   *results.Run
	skipping bool
	// chosenBefore is how many runs --where had chosen when the latest began.
	chosenBefore int
}

// hasResult reports whether the file had anything to show: a row, a failure, or a run that needs no rows.
func (f *readFile) hasResult() bool { return f.rows > 0 || f.passed < f.runs || f.unmeasured > 0 }

func (f *readFile) read() error {
	content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	options := f.reader.options
	options.MayBeUnrelated = f.inFolder
	options.Warn = func(message string) { f.reader.warnings.add(f.Source, message) }
	// After an error it is the reading that stopped, not the record, so no run is called incomplete.
	if err := ingest.Read(f, content, options); err != nil {
		return err
	}
	return f.endCutOff()
}

// warnOfRun warns of the file's latest run.
func (f *readFile) warnOfRun(format string, args ...any) {
	f.reader.warnings.add(f.Source, fmt.Sprintf("run %d %s", f.runs, fmt.Sprintf(format, args...)))
}

// endCutOff finishes the latest run, if it has had no End.
func (f *readFile) endCutOff() error {
	if f.latest == nil {
		return nil
	}
	if f.reader.filter != nil {
		if err := f.reader.filter.Flush(); err != nil {
			return err
		}
	}
	f.finishRun("is incomplete: its record stops before the end")
	return nil
}

// finishRun gives the warnings of the latest run, unless --where has left it out. trouble is empty if it ended well.
func (f *readFile) finishRun(trouble string) {
	run := f.latest
	f.latest = nil
	if filter := f.reader.filter; filter != nil && filter.Passed() == f.chosenBefore {
		return
	}
	if kinds.Of(run.Kind).Measures() {
		f.warnIfOverruled(run)
	}
	if trouble != "" && !f.reader.quietOnFailures {
		f.warnOfRun("%s", trouble)
	}
}

func (f *readFile) Begin(run *results.Run) error {
	if err := f.endCutOff(); err != nil {
		return err
	}
	f.runs++
	run.File = f.String()
	measures := kinds.Of(run.Kind).Measures()
	if !measures {
		f.unmeasured++
	}
	f.skipping = !measures && f.reader.onlyMeasured
	if f.skipping {
		return nil
	}
	f.latest = run
	if f.reader.filter != nil {
		f.chosenBefore = f.reader.filter.Passed()
	}
	return f.reader.out.Begin(run)
}

func (f *readFile) warnIfOverruled(run *results.Run) {
	given := f.reader.options
	if given.Collective != "" && run.Collective != given.Collective {
		f.warnOfRun("says that it is of %q, so --collective does not apply to it", run.Collective)
	}
	if given.Ranks != 0 && run.Context.RankCount != given.Ranks {
		f.warnOfRun("says that it has %d ranks, so --ranks does not apply to it", run.Context.RankCount)
	}
}

func (f *readFile) Row(row results.Row) error {
	if f.skipping {
		return nil
	}
	f.rows++
	return f.reader.out.Row(row)
}

func (f *readFile) End(end results.End) error {
	if f.skipping {
		return nil
	}
	if end.Passed() {
		f.passed++
	}
	trouble := ""
	firstLine, _, _ := strings.Cut(cmp.Or(end.Failure, end.Damage), "\n")
	switch {
	case end.Failure != "" && !end.WasStopped():
		trouble = fmt.Sprintf("failed: %.200q", firstLine)
	case firstLine != "":
		trouble = fmt.Sprintf("is incomplete: %.200q", firstLine)
	}
	err := f.reader.out.End(end)
	f.finishRun(trouble)
	return err
}
