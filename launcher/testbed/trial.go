// Package testbed gives tests real processes to run and clusters to run them on:
// hosts made of namespaces, with mpirun and Slurm between them.
//
// Unsupported: it is exported only for the project's own tests.
package testbed

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait.
const patience = 60 * time.Second

// A Trial is some processes that write to one output, which is logged if the test fails.
type Trial struct {
	*testing.T
	program string
	env     []string

	mu     sync.Mutex
	output bytes.Buffer
}

// A Process is a command that a Trial started, in a process group of its own.
type Process struct {
	*exec.Cmd
	exited chan struct{}
}

// New makes t a parallel test of program. Commands get env and little else, in
// case the tests themselves run under a launcher.
func New(t *testing.T, program string, env ...string) *Trial {
	t.Parallel()
	tr := &Trial{T: t, program: program}
	tr.env = slices.Concat([]string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}, env)
	t.Cleanup(func() {
		if t.Failed() || testing.Verbose() {
			t.Logf("output:\n%s", tr.Output())
		}
	})
	return tr
}

func (tr *Trial) Write(p []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.output.Write(p)
}

// Output returns all that the processes have written so far.
func (tr *Trial) Output() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.output.String()
}

// Need skips the test unless all the programs are installed.
func (tr *Trial) Need(programs ...string) {
	tr.Helper()
	for _, program := range programs {
		if tr.command("sh -c", `command -v "$0"`, program).Run() != nil {
			tr.Skipf("%s is not installed", program)
		}
	}
}

// command splits line at spaces and adds more. Leading NAME=VALUE words set
// variables, and PROGRAM stands for the program under test.
func (tr *Trial) command(line string, more ...string) *exec.Cmd {
	words := append(strings.Fields(line), more...)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "PROGRAM", tr.program)
	}
	cmd := exec.Command("env", words...)
	cmd.Env, cmd.WaitDelay = tr.env, 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

// Start starts the words of line and more. Leading NAME=VALUE words set
// variables, and PROGRAM stands for the program under test.
func (tr *Trial) Start(line string, more ...string) *Process {
	tr.Helper()
	cmd := tr.command(line, more...)
	cmd.Stdout, cmd.Stderr = tr, tr
	return tr.launch(cmd)
}

func (tr *Trial) launch(cmd *exec.Cmd) *Process {
	tr.Helper()
	if err := cmd.Start(); err != nil {
		tr.Fatal(err)
	}
	p := &Process{cmd, make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = p.Wait() // the state is looked at later
	}()
	tr.Cleanup(func() {
		select {
		case <-p.exited:
		default:
			_ = syscall.Kill(-p.Process.Pid, syscall.SIGKILL)
			<-p.exited
		}
	})
	return p
}

// must runs a command that prepares a test.
func (tr *Trial) must(line string, more ...string) {
	tr.Helper()
	if out, err := tr.command(line, more...).CombinedOutput(); err != nil {
		tr.Fatalf("%s %v: %v\n%s", line, more, err, out)
	}
}

// Code waits for a process and returns its exit code.
func (tr *Trial) Code(p *Process) int {
	tr.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		tr.Fatalf("%v did not exit", p.Args[1:])
	}
	return p.ProcessState.ExitCode()
}

// Exits checks that every process exits with code.
func (tr *Trial) Exits(code int, processes ...*Process) {
	tr.Helper()
	for _, p := range processes {
		if got := tr.Code(p); got != code {
			tr.Errorf("%v: exit code %d, want %d", p.Args[1:], got, code)
		}
	}
}

func (tr *Trial) count(pattern string) int {
	return len(regexp.MustCompile("(?m)"+pattern).FindAllString(tr.Output(), -1))
}

// Has checks that each pattern matches the output n times. ^ and $ match at every line.
func (tr *Trial) Has(n int, patterns ...string) {
	tr.Helper()
	for _, pattern := range patterns {
		if got := tr.count(pattern); got != n {
			tr.Errorf("%d matches of %q, want %d", got, pattern, n)
		}
	}
}

// Await waits until pattern has matched the output n times.
func (tr *Trial) Await(n int, pattern string) {
	tr.Helper()
	tr.Until(pattern, func() bool { return tr.count(pattern) >= n })
}

// Until waits for done to return true.
func (tr *Trial) Until(what string, done func() bool) {
	tr.Helper()
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			tr.Fatalf("gave up waiting for %s", what)
		}
	}
}
