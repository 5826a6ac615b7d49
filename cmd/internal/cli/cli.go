// Package cli turns a command line into a checked configuration, wires the
// other packages together, and turns what happened into an exit code.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/spf13/pflag"
)

// A console is where a command reads and writes.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
}

// An action runs a command, given the arguments that are not flags.
type action func(c console, args []string) error

// A command is one word after "ncclbench".
type command struct {
	name     string
	args     string // as in a usage line: "FILE..."
	summary  string
	examples []string
	// words are what the shell offers for the arguments. Without any, it offers files.
	words []string
	// declare defines the command's flags and returns the action that uses them.
	declare func(*pflag.FlagSet) action
}

// Main runs ncclbench with the process's arguments, and exits. Any words given
// come before those arguments, which is how cmd/allreduce is "run allreduce".
func Main(words ...string) {
	// With SIGPIPE caught, a closed pipe is a write error that gets reported.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// A crash inside NCCL then ends in a signal, not in Go's exit code 2, which here means bad usage.
	debug.SetTraceback("crash")
	if len(words) == 0 {
		words = programWords(os.Args[0])
	}
	c := console{os.Stdin, os.Stdout, os.Stderr}
	go func() { os.Exit(c.report(dispatch(c, slices.Concat(words, os.Args[1:])))) }()
	lendMainThread()
}

func dispatch(c console, args []string) error {
	if len(args) == 0 {
		return usagef("no command given\ntry \"ncclbench run allreduce -b 8 -e 128M -f 2\", or \"ncclbench --help\"")
	}
	name, args := args[0], args[1:]
	switch name {
	case "help", "-h", "--help":
		if len(args) == 0 {
			return writeOverview(c.stdout)
		}
		name, args = args[0], []string{"--help"}
	case "--version":
		name = "version"
	}
	var names []string
	for _, cmd := range commands() {
		if cmd.name == name {
			return cmd.execute(c, args)
		}
		names = append(names, cmd.name)
	}
	return usagef("unknown command %q%s\n\"ncclbench --help\" lists the commands", name, didYouMean(name, names))
}

func (cmd command) flags() (*pflag.FlagSet, action) {
	fs := pflag.NewFlagSet(cmd.name, pflag.ContinueOnError)
	fs.SortFlags = false
	fs.SetOutput(io.Discard)
	return fs, cmd.declare(fs)
}

func (cmd command) execute(c console, args []string) error {
	fs, act := cmd.flags()
	switch err := parseFlags(fs, args); {
	case errors.Is(err, pflag.ErrHelp):
		return cmd.writeHelp(c.stdout, fs)
	case err != nil:
		return usagef("%w\n\"ncclbench %s --help\" lists the flags", err, cmd.name)
	}
	return act(c, fs.Args())
}

// warnf tells the user something on standard error without failing.
func (c console) warnf(format string, args ...any) {
	c.say("warning: " + fmt.Sprintf(format, args...))
}
