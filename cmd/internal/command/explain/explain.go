// Package explain is the command that says why NCCL failed, from any program's log.
package explain

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/inputs"
	"ncclbench/ncclbind/nccllog"
	"ncclbench/results"
	"ncclbench/results/ingest"
)

// Options are the command's.
type Options struct {
	// Paths are files and folders, all of one job.
	Paths []string
}

// New returns the command.
func New(c *console.Console) *cobra.Command {
	return &cobra.Command{
		Use:   "explain LOG...",
		Short: "Say why NCCL failed, from the log of any program that uses it",
		Example: `  ncclbench explain slurm-1234.out
  ncclbench explain nccl.*.log
  kubectl logs trainer-0 | ncclbench explain -`,
		RunE: func(_ *cobra.Command, args []string) error { return Run(c, &Options{Paths: args}) },
	}
}

// Run explains the logs.
func Run(c *console.Console, o *Options) error {
	if len(o.Paths) == 0 {
		return console.Usagef("explain needs a log, a folder of one job's logs, or - for standard input")
	}
	var log nccllog.Log
	// At the WARN level, the file of a process that had nothing to say is empty.
	empty := true
	for _, path := range o.Paths {
		sources, err := inputs.SourcesOf(path)
		if err != nil {
			return err
		}
		found := false
		for _, src := range sources {
			switch err := readLog(c, src, &log); {
			case err == nil, errors.Is(err, errEmptyLog):
				found, empty = true, empty && err != nil
			case src.InFolder && errors.Is(err, errNotText):
				c.Warnf("%s: skipped: %v", src, err)
			default:
				return console.Usagef("cannot read %s: %w", src, err)
			}
		}
		if !found {
			return console.Usagef("the folder %s has no logs", path)
		}
	}
	if empty {
		return console.Usagef("the log is empty\nrun the job with NCCL_DEBUG=INFO, and capture standard output as well as standard error")
	}
	report := log.Report()
	if _, err := io.WriteString(c.Out, formatLogReport(report)); err != nil {
		return fmt.Errorf("writing the explanation: %w", err)
	}
	if report.Failure != nil {
		return console.Exit(run.ExitCheckFailed)
	}
	return nil
}

var (
	errNotText  = errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark")
	errEmptyLog = errors.New("it is empty")
)

func readLog(c *console.Console, src inputs.Source, log *nccllog.Log) error {
	r, err := src.Open(c)
	if err != nil {
		return err
	}
	defer r.Close()
	decoded, err := ingest.Text(r, func(message string) { c.Warnf("%s: %s", src, message) })
	if err != nil {
		return err
	}
	text := bufio.NewReader(decoded)
	start, err := text.Peek(text.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(start) == 0 {
		return errEmptyLog
	}
	// Processes that share a file leave holes in it, so runs of NULs prove nothing.
	start = bytes.ReplaceAll(start, []byte{0, 0}, nil)
	controls := 0
	for _, b := range start {
		if b < '\a' || b > '\r' && b < ' ' && b != '\x1b' {
			controls++
		}
	}
	if controls*25 > len(start) {
		return errNotText
	}
	return log.Read(src.String(), text)
}

func formatLogReport(report nccllog.Report) string {
	lines := []string{"no failure found"}
	if report.Failure != nil {
		lines[0] = strings.ReplaceAll(report.Failure.String(), "\n", "\n  ")
	}
	if len(report.Transports) > 0 {
		lines = append(lines, "transports: "+strings.Join(report.Transports, ", "))
	}
	for _, warning := range report.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return results.PlainLines(strings.Join(lines, "\n")) + "\n"
}
