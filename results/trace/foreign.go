package trace

import (
	"bufio"
	"errors"
	"fmt"
	"regexp"
)

// ErrForeign is the error of a file in a format that is known, but not read.
var ErrForeign = errors.New("which ncclbench cannot use")

// A foreignFormat is a file that users may take for a trace. Either its name or its start gives it away.
type foreignFormat struct {
	what, instead string
	name, start   *regexp.Regexp
}

const giveTraces = "give Flight Recorder dumps, the profiles of torch.profiler's export_chrome_trace, " +
	"or the log with NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,COLL"

var foreignFormats = []foreignFormat{
	{
		what:    "a Chakra execution trace",
		instead: giveTraces,
		name:    regexp.MustCompile(`\.et(\.gz)?$`),
		// PyTorch writes JSON, of which Chakra's converter makes protocol buffers.
		start: regexp.MustCompile(`(?s)^(?:\s*\{\s*"schema"\s*:\s*"\d.{0,400}"nodes"\s*:\s*\[|.{1,16}\n\x06schema)`),
	},
	{
		what:    "an Nsight Systems report",
		instead: giveTraces,
		name:    regexp.MustCompile(`\.(nsys-rep|qdrep|qdstrm)(\.gz)?$`),
		start: regexp.MustCompile(
			`(?s)^(?:NVIDIA Tegra Profiler Report|SQLite format 3\x00.*(StringIds|TARGET_INFO_|CUPTI_ACTIVITY_))`),
	},
	{
		what:    "Inspector's summary for Prometheus",
		instead: "it has only averages: run the job without NCCL_INSPECTOR_PROM_DUMP, and give Inspector's JSON",
		start:   regexp.MustCompile(`^(#.*\n)*nccl_\w*(bandwidth_gbs|exec_time_microseconds)\{`),
	},
	{
		what:    "NCCL's topology file",
		instead: "it describes a machine, and not what a job did: give the job's log, with NCCL_DEBUG=INFO",
		start:   regexp.MustCompile(`(?s)^\s*(<[?!].*?>\s*)*<(system|graphs) version="\d`),
	},
	{
		what:    "a report or an export of results",
		instead: "give the file that --save wrote, or the job's log",
		start: regexp.MustCompile(`^(?:` +
			`<\?xml[^>]*>\s*<testsuites name="ncclbench"|# HELP ncclbench_|run,collective,ranks,|` +
			`(?is:<!doctype html.{0,999}ncclbench)|` +
			`## Run \d+: |\*\*(?:PASS|FAILED|UN[A-Z]+|INCOMPLETE|REGRESSION|BROKEN|FAULTS|BEST|TUNED)\*\*: |` + // Markdown
			`# run \d+: |# \w+ at \d+ bytes, |(?:[\w-]+: .*\n|\n)*BenchmarkNCCL/|` + // benchfmt
			`\{\r?\n(?: .*\n)*?  "(?:verdict|passed)": )`), // an answer as JSON
	},
}

// RefuseForeign gives an error that wraps ErrForeign and names the format, if a file is of one that is known but not
// read. It consumes nothing of r.
func RefuseForeign(path string, r *bufio.Reader) error {
	start, _ := r.Peek(r.Size()) // an error comes again with the first read
	for _, format := range foreignFormats {
		if format.name != nil && format.name.MatchString(path) || format.start.Match(start) {
			return fmt.Errorf("it is %s, %w\n%s", format.what, ErrForeign, format.instead)
		}
	}
	return nil
}
