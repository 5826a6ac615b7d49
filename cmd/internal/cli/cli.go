// Package cli is the tree of commands. It turns what one of them returns into a message and an exit code.
package cli

import (
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/bench/run/mainthread"
	runcommand "ncclbench/cmd/internal/command/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/cmd/internal/flags"
)

// Main runs ncclbench with the process's arguments, and exits. Any words given
// come before those arguments, which is how cmd/allreduce is "run allreduce".
func Main(words ...string) {
	// With SIGPIPE caught, a closed pipe is a write error that gets reported.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// A crash then ends in a signal, not in Go's exit code 2, which here means bad usage.
	debug.SetTraceback("crash")
	if len(words) == 0 {
		words = runcommand.Words(os.Args[0])
	}
	// The command runs on another goroutine, so that the main thread is free for the work that drives GPUs.
	go func() {
		if worker.IsWorker() {
			os.Exit(worker.Serve(mainthread.Launch))
		}
		os.Exit(execute(console.Standard(), slices.Concat(words, os.Args[1:])))
	}()
	mainthread.Lend()
}

// execute runs one command line, says what went wrong if anything did, and returns the exit code.
func execute(c *console.Console, args []string) (code int) {
	root := newRoot(c)
	root.SetArgs(append([]string{}, args...)) // nil would mean the process's own
	// cobra drops the error of a help that could not be written, so it is caught here.
	var helpErr error
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { helpErr = cmd.Usage() })
	err := root.Execute()
	if err == nil {
		err = helpErr
	}
	c.EraseProgress()
	// An error with no text is only an exit code: the output has said the rest.
	if err != nil && err.Error() != "" {
		c.Say(err.Error())
	}
	return run.ExitCode(err)
}

// usage is the template of every help. Its "flags" is flagHelp.
const usage = `{{.Short}}.

Usage: {{if .HasParent}}{{.UseLine}}{{else}}ncclbench COMMAND [flags]{{end}}
{{with .Example}}
Examples:
{{.}}
{{end}}{{flags .}}{{range $group := .Groups}}
{{.Title}}:
{{range $.Commands}}{{if and (eq .GroupID $group.ID) (not .Hidden)}}  {{rpad .Name 11}} {{.Short}}
{{end}}{{end}}{{end}}{{if not .HasParent}}
"ncclbench COMMAND --help" gives a command's flags and examples.
{{end}}`

func init() {
	cobra.EnableCommandSorting = false
	cobra.AddTemplateFunc("flags", flagHelp)
}

// newRoot builds the tree of commands.
func newRoot(c *console.Console) *cobra.Command {
	root := &cobra.Command{
		Use:           "ncclbench",
		Short:         "ncclbench measures, validates, compares and diagnoses NCCL",
		SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
		// What names no command comes here, flags included.
		Args: cobra.ArbitraryArgs, DisableFlagParsing: true, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: runRoot,
	}
	root.SetOut(c.Out)
	root.SetErr(c.Err)
	root.SetUsageTemplate(usage)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return console.Usagef("%w\n\"ncclbench %s --help\" lists the flags", flags.Hint(cmd, err), cmd.Name())
	})
	for _, group := range commands(c) {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.SetHelpCommand(&cobra.Command{
		Use: "help [COMMAND]", Short: "Show a command's flags and examples",
		ValidArgsFunction: flags.Offer(commandNames(root)...),
		RunE:              func(_ *cobra.Command, args []string) error { return help(root, args) },
	})
	return root
}

// runRoot answers a command line that names no command.
func runRoot(root *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return console.Usagef("no command given\n" +
			"try \"ncclbench run allreduce -b 8 -e 128M -f 2\", or \"ncclbench --help\"")
	case args[0] == "-h" || args[0] == "--help":
		return help(root, args[1:])
	case args[0] == "--version":
		root.SetArgs(append([]string{"version"}, args[1:]...))
		return root.Execute()
	}
	return unknownCommand(root, args[0])
}

// help prints the help of the command that args name, or the list of commands.
func help(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return root.Usage()
	}
	if cmd, _, _ := root.Find(args[:1]); cmd != root && !strings.HasPrefix(args[0], "-") {
		return cmd.Usage()
	}
	return unknownCommand(root, args[0])
}

// commandNames lists the commands that the help shows.
func commandNames(root *cobra.Command) (names []string) {
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			names = append(names, cmd.Name())
		}
	}
	return names
}

func unknownCommand(root *cobra.Command, name string) error {
	return console.Usagef("unknown command %q%s\n\"ncclbench --help\" lists the commands",
		name, flags.DidYouMean(name, commandNames(root)))
}
