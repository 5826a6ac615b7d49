package cli

import (
	"github.com/spf13/cobra"

	"ncclbench/cmd/internal/command/ab"
	"ncclbench/cmd/internal/command/accept"
	"ncclbench/cmd/internal/command/burn"
	"ncclbench/cmd/internal/command/check"
	"ncclbench/cmd/internal/command/comms"
	"ncclbench/cmd/internal/command/compare"
	"ncclbench/cmd/internal/command/completion"
	"ncclbench/cmd/internal/command/doctor"
	"ncclbench/cmd/internal/command/explain"
	"ncclbench/cmd/internal/command/locate"
	"ncclbench/cmd/internal/command/record"
	"ncclbench/cmd/internal/command/replay"
	"ncclbench/cmd/internal/command/report"
	"ncclbench/cmd/internal/command/run"
	"ncclbench/cmd/internal/command/show"
	"ncclbench/cmd/internal/command/survey"
	"ncclbench/cmd/internal/command/trend"
	"ncclbench/cmd/internal/command/tune"
	"ncclbench/cmd/internal/command/unpack"
	"ncclbench/cmd/internal/command/version"
	"ncclbench/cmd/internal/console"
)

// A group is the commands under one heading of the help.
type group struct {
	title    string
	commands []*cobra.Command
}

// commands lists what ncclbench can do, in the order of its help.
func commands(c *console.Console) []group {
	return []group{
		{"Measure", []*cobra.Command{run.New(c), replay.New(c), comms.New(c), burn.New(c)}},
		{"Decide", []*cobra.Command{
			accept.New(c), ab.New(c), compare.New(c), tune.New(c), trend.New(c), check.New(c),
		}},
		{"Diagnose", []*cobra.Command{doctor.New(c), record.New(c), explain.New(c), locate.New(c)}},
		{"Read", []*cobra.Command{show.New(c), survey.New(c), report.New(c)}},
		{"Other", []*cobra.Command{completion.New(c, run.Programs()), version.New(c), unpack.New(run.Programs())}},
	}
}
