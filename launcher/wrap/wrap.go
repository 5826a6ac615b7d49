// Package wrap runs another program so that neither it nor its launcher can tell that this process stands between them.
//
// The program stays in this process's group, and inherits its terminal, its open files and the signals that it ignores.
// It gets each signal once (signals.go), and outlives this process if this one is killed.
package wrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"ncclbench/launcher/internal/proc"
)

// The exit codes that a shell gives for a command that did not run, or did not end by itself.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
	exitBySignal  = 128 // plus the signal's number
)

// A Command is a program that has been started.
type Command struct {
	process *os.Process
	signals *relay
}

// Start starts the program args[0], found as a shell finds it. Its errors are for FailureCode.
func Start(args, environment []string) (*Command, error) {
	path, err := lookPath(args[0])
	if err != nil {
		return nil, err
	}
	// Signals are caught from before the start, so that none ends this process alone.
	signals := catchSignals()
	how := &os.ProcAttr{Env: environment, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}}
	process, err := os.StartProcess(path, args, how)
	if errors.Is(err, syscall.ENOEXEC) && isScript(path) {
		process, err = os.StartProcess("/bin/sh", slices.Concat([]string{"sh", path}, args[1:]), how)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot run %s: its interpreter is missing: %w", args[0], syscall.ENOENT)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))
	}
	signals.passTo(process, args)
	return &Command{process: process, signals: signals}, nil
}

// lookPath finds a program. Like a shell, it accepts one that PATH finds in the current folder.
func lookPath(name string) (string, error) {
	path, err := exec.LookPath(name)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return path, nil
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("cannot run %s: %w", name, exec.ErrNotFound)
	}
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		err = cause
	}
	return "", fmt.Errorf("cannot run %s: %w", name, err)
}

// isScript tells a script without a "#!" line from a program for another kind of machine.
func isScript(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 80)
	length, _ := file.Read(start) // an empty file is a script
	return !slices.Contains(start[:length], 0)
}

// FailureCode returns the exit code that a shell gives where Start gives err.
func FailureCode(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return ExitNotFound
	}
	return ExitCannotRun
}

// An Exit is how a command ended.
type Exit struct {
	// Code is the command's exit code, or 128 plus the number of the signal that ended it.
	Code int
	// Crash names the signal that ended the command, if a shell would report it and this process did not get it too.
	Crash string
}

// Wait waits for the command's end. Signals to this process do nothing from then on.
func (c *Command) Wait() (Exit, error) {
	state, err := c.process.Wait()
	defer c.signals.stop()
	if err != nil {
		return Exit{}, err
	}
	status := state.Sys().(syscall.WaitStatus)
	if !status.Signaled() {
		return Exit{Code: status.ExitStatus()}, nil
	}
	fatal := status.Signal()
	exit := Exit{Code: exitBySignal + int(fatal)}
	if !c.signals.hasReceived(fatal) && fatal != syscall.SIGPIPE && fatal != syscall.SIGINT {
		exit.Crash = unix.SignalName(fatal)
	}
	return exit, nil
}

// Pid returns the command's process id.
func (c *Command) Pid() int { return c.process.Pid }

// A Process is a command, or one that the command has started on this host.
type Process struct {
	Pid      int
	identity proc.Identity
}

// Processes lists the command and its descendants.
func (c *Command) Processes() []Process {
	var list []Process
	for _, pid := range proc.Family(c.process.Pid) {
		list = append(list, Process{Pid: pid, identity: proc.Identify(pid)})
	}
	return list
}

// Name returns the process's name as ps shows it.
func (p Process) Name() string { return proc.Name(p.Pid) }

// IsThisProgram reports whether the process runs the same program as the caller.
func (p Process) IsThisProgram() bool { return proc.Executable(p.Pid) == proc.Executable(os.Getpid()) }

// StartedWith returns the value that a variable had when the process started.
func (p Process) StartedWith(name string) string { return proc.StartedWith(p.Pid, name) }

// Ended reports whether the process has ended.
func (p Process) Ended() bool { return p.identity.Ended() }

// Signal sends the process a signal, unless it has ended.
func (p Process) Signal(sig syscall.Signal) {
	if !p.Ended() {
		_ = syscall.Kill(p.Pid, sig) // it may end meanwhile
	}
}

// Path returns the path by which this process reaches a file of p, which may be in a container.
func (p Process) Path(inside string) string { return fmt.Sprintf("/proc/%d/root%s", p.Pid, inside) }

// Libraries lists the files whose code the process has loaded.
func (p Process) Libraries() (paths []string) {
	mappings, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.Pid)) // a process that is gone or hidden has none
	for line := range strings.Lines(string(mappings)) {
		fields, path, isFile := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if isFile && strings.Contains(fields, " r-xp ") {
			paths = append(paths, "/"+path)
		}
	}
	return paths
}
