package diagnosis

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"strings"
	"sync"

	"ncclbench/results/answer"
	"ncclbench/results/ingest"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
)

var (
	errNotText = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	errEmpty   = errors.New("it is empty")
)

// A jobReader reads logs one after another, since their order matters, and parses traces side by side.
type jobReader struct {
	warn func(string)
	set  trace.Set
	log  nccllog.Log
	// parsed has a trace for each file that is one, in the order of the files. slots bounds how many are being parsed.
	parsed  []*parsedTrace
	slots   chan struct{}
	parsing sync.WaitGroup
	// logs counts the logs with any text. At the WARN level, the file of a process that had nothing to say is empty.
	logs int
	// stall has the claim of a stall that a log tells of and leaves open, or is nil.
	stall []answer.Claim
	// latestOps is how many operations are read of each recording.
	latestOps int
	// recorded has the verdicts that the files hold.
	recorded []answer.Claim
}

// A parsedTrace is the outcome of parsing one file. It is complete once jobReader.parsing is done.
type parsedTrace struct {
	Input
	kind trace.Kind
	file *trace.File
	err  error
}

// An Input is one file that a job left.
type Input struct {
	// Path is where it lies, and Name is what messages call it.
	Path, Name string
	// InFolder says that the user named its folder, and so did not choose this file.
	InFolder bool
	Open     func() (io.ReadCloser, error)
}

// An Argument is a file or a folder that the user named, with the files that it stands for.
type Argument struct {
	Path  string
	Files []Input
}

// Read reads whatever one job left: logs, and traces of every kind. Every error is the input's fault.
func Read(arguments []Argument, warn func(string)) (*trace.Set, nccllog.Report, error) {
	const maxAtOnce = 8
	r := &jobReader{warn: warn, slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), maxAtOnce))}
	r.log.Watch = r.watch
	r.latestOps = trace.LatestOps(countRecordings(arguments))
	err := r.readAll(arguments)
	r.parsing.Wait()
	if err != nil {
		return nil, nccllog.Report{}, err
	}
	traces, err := r.joinTraces()
	if err != nil {
		return nil, nccllog.Report{}, err
	}
	r.set.Finish()
	r.log.Traced = traces > 0
	report := r.log.Report()
	report.Recorded = r.recorded
	if r.set.Job(trace.Recording) == nil {
		report.Recorded = append(report.Recorded, r.stall...)
	}
	return &r.set, report, nil
}

// countRecordings goes by the files' names. If none is named as a recording, any may be one.
func countRecordings(arguments []Argument) int {
	named, all := 0, 0
	for _, argument := range arguments {
		all += len(argument.Files)
		for _, input := range argument.Files {
			if trace.KindByName(input.Path) == trace.Recording {
				named++
			}
		}
	}
	return cmp.Or(named, all)
}

// joinTraces adds the parsed traces to the set, and counts them, readable or not. It fails if the job has no trace
// and no log.
func (r *jobReader) joinTraces() (traces int, err error) {
	var unrelated *parsedTrace
	for _, p := range r.parsed {
		// A job that is killed leaves broken files, which the answer allows for.
		isBroken := errors.Is(p.err, trace.ErrCutOff) || errors.Is(p.err, trace.ErrDamaged) || errors.Is(p.err, errEmpty)
		switch {
		case p.err == nil:
			traces++
			r.set.Add(p.file)
		case p.InFolder && errors.Is(p.err, trace.ErrUnrelated):
			r.warn(fmt.Sprintf("%s: skipped: %v", p.Name, p.err))
			unrelated = p
		case p.InFolder || isBroken || p.kind == trace.Recording:
			traces++
			r.set.Skip(p.kind, p.Path, p.err)
		default:
			return 0, fmt.Errorf("cannot read %s: %w", p.Name, p.err)
		}
	}
	switch {
	case traces+r.logs > 0:
		return traces, nil
	case unrelated != nil:
		return 0, fmt.Errorf("cannot read %s: %w", unrelated.Name, unrelated.err)
	default:
		return 0, errors.New("the log is empty\n" +
			"run the job with NCCL_DEBUG=INFO, and capture standard output as well as standard error")
	}
}

// readAll reads every file. It skips a file of no use in a folder, but refuses one that the user named, or that is
// all there is.
func (r *jobReader) readAll(arguments []Argument) error {
	for _, argument := range arguments {
		nothingFound := fmt.Errorf("the folder %s has no logs, recordings or other traces\n"+
			`if the job ran under "ncclbench record", its output says why nothing was recorded`, argument.Path)
		found := false
		for _, input := range argument.Files {
			switch err := r.read(input); {
			case err == nil, errors.Is(err, errEmpty):
				found = true
			case input.InFolder && errors.Is(err, trace.ErrForeign):
				reason, _, _ := strings.Cut(err.Error(), "\n")
				r.warn(fmt.Sprintf("%s: skipped: %s", input.Name, reason))
				nothingFound = fmt.Errorf("cannot read %s: %w", input.Name, err)
			case input.InFolder && errors.Is(err, errNotText):
				r.warn(fmt.Sprintf("%s: skipped: %v", input.Name, err))
			default:
				return fmt.Errorf("cannot read %s: %w", input.Name, err)
			}
		}
		if !found {
			return nothingFound
		}
	}
	return nil
}

// read reads a log at once, or starts the parsing of a trace.
func (r *jobReader) read(input Input) error {
	file, err := input.Open()
	if err != nil {
		return err
	}
	decoded, err := ingest.Text(file, func(message string) { r.warn(input.Name + ": " + message) })
	if err != nil {
		return errors.Join(err, file.Close())
	}
	text := bufio.NewReaderSize(decoded, 64<<10)
	if ingest.IsRecords(text) {
		defer file.Close()
		r.logs++
		return r.readRecords(input.Name, text)
	}
	kind := trace.KindOf(text)
	if kind == "" && trace.KindByName(input.Path) == trace.Recording && checkText(text) != nil {
		kind = trace.Recording // its start is lost, which the answer must allow for
	}
	if kind != "" {
		p := &parsedTrace{Input: input, kind: kind}
		r.parsed = append(r.parsed, p)
		r.slots <- struct{}{}
		r.parsing.Go(func() {
			defer file.Close()
			if kind == trace.Recording {
				p.file, p.err = trace.ParseRecording(input.Path, seekable(file, text), r.latestOps)
			} else {
				p.file, p.err = trace.Parse(kind, input.Path, text)
			}
			<-r.slots
		})
		return nil
	}
	defer file.Close()
	if err := trace.RefuseForeign(input.Path, text); err != nil {
		return err
	}
	err = checkText(text)
	if kind := trace.KindByName(input.Path); kind != "" && errors.Is(err, errEmpty) {
		r.parsed = append(r.parsed, &parsedTrace{Input: input, kind: kind, err: err})
		return nil
	}
	if err == nil || errors.Is(err, errEmpty) {
		r.set.StartLog(input.Path)
	}
	if err != nil {
		return err
	}
	r.logs++
	return r.readLog(input.Name, text)
}

// seekable gives a reader of a recording that can seek, if the file can and is not compressed. Otherwise it gives the
// file's unpacked content.
func seekable(file, unpacked io.Reader) io.Reader {
	stored, canSeek := file.(io.ReaderAt)
	if !canSeek {
		return unpacked
	}
	start := make([]byte, 8)
	if _, err := stored.ReadAt(start, 0); err != nil || !recording.Is(start) {
		return unpacked
	}
	return io.NewSectionReader(stored, 0, math.MaxInt64)
}

// checkText refuses a file that is empty or binary.
func checkText(text *bufio.Reader) error {
	start, err := text.Peek(4 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(start) == 0 {
		return errEmpty
	}
	if !ingest.IsText(start) {
		return errNotText
	}
	return nil
}
