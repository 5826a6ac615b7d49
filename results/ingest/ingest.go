// Package ingest reads results from wherever they are: ncclbench's saved files,
// JSON and tables, the logs, JSON and CSV of nccl-tests and rccl-tests, and other
// tables of the same figures.
//
// [Read] unpacks the input (decode.go), and gives it to one of four readers:
//
//   - saved files are read by package store (saved.go);
//   - whole JSON documents by a jsonReader (json.go, testsjson.go);
//   - flat JSON objects as the rows of a table (jsonrecords.go);
//   - all else by a textReader (text.go). It knows nccl-tests' tables by their layout (layout.go, row.go), other
//     tables by their titles (othertable.go), and the remaining lines by a list of rules (comments.go). In a log of
//     many hosts, each has a textReader of its own (labels.go).
//
// The last three gather each run in a draft, infer what the input leaves out (infer.go), and send it to an output.
package ingest

import (
	"bufio"
	"errors"
	"io"
	"regexp"

	"ncclbench/results"
)

// Options supply what an old log does not say.
type Options struct {
	// Collective, as CollectiveName returns it, and Ranks apply to the runs that
	// do not state their own. They win over an inference.
	Collective string
	Ranks      int
	// MayBeUnrelated says that nobody chose this input, as with a file in a folder. A table of nothing but sizes and
	// times is then no run, unless Collective says of what, and a long text may be given up.
	MayBeUnrelated bool
	// Warn, if set, hears of every part of the input that could not be read.
	Warn func(message string)
}

var (
	// ErrNoResults is returned for input that holds no run.
	ErrNoResults = errors.New("no results found")
	// ErrUnrelated is returned, with Options.MayBeUnrelated, for a long text whose start has nothing to do with NCCL.
	ErrUnrelated = errors.New("its start has no run, and no word of NCCL")
)

var (
	// savedStart is the start of a record of a saved file.
	savedStart = regexp.MustCompile(`^\s*\{\s*"(ncclbench|run|row|end)"\s*:`)
	// ownStart is the start of ncclbench's JSON, or of a saved file, which may have lost its first lines.
	ownStart = regexp.MustCompile(`^\s*\{\s*("ncclbench"\s*:|"row":\{"size":)`)
	// jsonStart is the first key of nccl-tests' JSON, in any order, or of ncclbench's.
	jsonStart = regexp.MustCompile(`^\s*\{\s*"(version|start_time|args|env|nccl_version|config|results|` +
		`out_of_bounds|average_bus_\w+|errors|end_time|runs)"\s*:`)
	// ownJSONStart is the start of what "show --format json" writes.
	ownJSONStart = regexp.MustCompile(`^\s*\{\s*"ncclbench"\s*:\s*\d+\s*,\s*"runs"`)
	// recordsStart is a list of flat objects, or one on each line, as rccl-tests writes.
	recordsStart = regexp.MustCompile(`^\s*\[?\s*\{[^{}\[\]]*"(?i:size|bytes|numCycle)"\s*:`)
)

// startBytes is how much of an input tells its format.
const startBytes = 256

// testsJSONStart tells nccl-tests' JSON from other documents with a version, such as Flight Recorder's dumps.
var testsJSONStart = regexp.MustCompile(`^\s*\{\s*"version"\s*:\s*\d+\s*,\s*"start_time"`)

// IsRecords reports whether a text is surely a saved file, or the JSON of ncclbench or of nccl-tests, and so no log.
// It consumes nothing.
func IsRecords(text *bufio.Reader) bool {
	start, _ := text.Peek(startBytes) // an error comes again with the first read
	return ownStart.Match(start) || testsJSONStart.Match(start)
}

// Read streams the runs of r to w, telling the format from the content. A run
// that was cut off gets no call of End. Secrets are masked. Memory does not grow with the input.
func Read(w results.Writer, r io.Reader, opt Options) error {
	out := &output{w: results.Masking(w), opt: opt}
	text, err := decode(r, out)
	if err != nil {
		return err
	}
	// A short read fails again below, where it is reported.
	start, _ := text.Peek(startBytes)
	switch {
	case jsonStart.Match(start) || ownJSONStart.Match(start):
		err = readJSON(out, text)
	case recordsStart.Match(start):
		err = readJSONRecords(out, text)
	case savedStart.Match(start):
		err = readSaved(out, text)
	default:
		err = readText(out, text)
	}
	if err == nil && out.runs == 0 {
		return ErrNoResults
	}
	return err
}
