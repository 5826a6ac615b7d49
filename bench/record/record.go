// Package record runs any job with the recorder plugin, and tells of the job's stalls while it runs.
//
// Run does all of that, and Variables only gives the environment that loads the plugin. Nothing that goes wrong with
// the recording keeps the job from running. A job may have thousands of calls of Run, one around each process: they
// share nothing but the folder, through which they settle who speaks (voice.go, episodes.go).
package record

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"ncclbench/launcher/wrap"
	"ncclbench/results/trace/recording"
)

// ExitKilled is the exit code of a job that Options.KillAfter ended. It is timeout's, since any small code could be
// the command's own.
const ExitKilled = 124

// Options say what to record, and where.
type Options struct {
	// Folder is where the files go. It is made if it is missing.
	Folder string
	// Level is the name of a recording.Level.
	Level string
	// Stall is how long an operation may be open with no progress before Say tells who is waited for.
	Stall time.Duration
	// KillAfter, unless it is 0, is the length of a stall that ends the job.
	KillAfter time.Duration
	// Say gives the user a message. Any goroutine may call it.
	Say func(message string)
}

// Variables prepares the folder, and returns the variables, each NAME=VALUE, with which a job on any host or in any
// container that sees the folder is recorded.
func Variables(o Options) ([]string, error) {
	s := newSetup(o, nil)
	if err := s.prepare(); err != nil {
		return nil, fmt.Errorf("nothing can be recorded: %w", err)
	}
	v := newVoice(o.Say)
	v.enter(s.marks())
	defer v.leave()
	s.announce(v)
	return s.variables(), nil
}

// Run runs a command with the recorder, and returns its exit code as a shell would. An error comes with its exit code,
// and says why the command did not run.
func Run(o Options, args []string) (code int, err error) {
	s := newSetup(o, args)
	v := newVoice(o.Say)
	if problem := s.prepareInTime(); problem != nil {
		v.say(s.explainFailure(problem))
		return runUnrecorded(s, v)
	}
	v.enter(s.marks())
	s.announce(v)
	prefix := newPrefix()
	variables := append(s.variables(), recording.PrefixVariable+"="+prefix)
	command, err := wrap.Start(args, withVariables(os.Environ(), variables))
	if err != nil {
		v.leave()
		return wrap.FailureCode(err), err
	}
	return superviseUntilExit(newWatcher(s, v, command, prefix))
}

// runUnrecorded is Run without the plugin. It does not touch the folder.
func runUnrecorded(s *setup, v *voice) (code int, err error) {
	command, err := wrap.Start(s.args, withVariables(os.Environ(), s.agreedVariables()))
	if err != nil {
		return wrap.FailureCode(err), err
	}
	exit, err := command.Wait()
	if exit.Crash != "" {
		v.say(crashNotice(s.args[0], exit))
	}
	return exit.Code, err
}

// superviseUntilExit watches a command that is being recorded, and returns its exit code.
func superviseUntilExit(w *watcher) (code int, err error) {
	running, ended := context.WithCancel(context.Background())
	defer ended()
	var exit wrap.Exit
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		w.watch(running)
		// The watch may end first, by ending the command.
		<-running.Done()
		w.conclude(exit)
		w.voice.leave()
	}()
	exit, err = w.command.Wait()
	ended()

	// A file system that does not answer must not keep a job that has ended.
	patience := 5 * time.Second
	if w.killed.Load() {
		patience += killGrace
	}
	select {
	case <-finished:
	case <-time.After(patience):
	}
	if w.killed.Load() {
		return ExitKilled, err
	}
	return exit.Code, err
}

// crashNotice says what a shell or a launcher would have said, had it seen the command's own end.
func crashNotice(program string, exit wrap.Exit) string {
	return fmt.Sprintf("%s on %s was killed by %s", program, hostName(), exit.Crash)
}

// newPrefix returns what begins the names of the files of this call's processes, and of no others. It continues an
// inherited prefix, so that a record around another counts the inner one's files as its own too.
func newPrefix() string {
	const randomLetters, longestInherited = 8, 48
	inherited := os.Getenv(recording.PrefixVariable)
	if len(inherited) > longestInherited {
		inherited = ""
	}
	return inherited + strings.ToLower(rand.Text()[:randomLetters]) + "-"
}

// withVariables returns an environment in which the variables, each NAME=VALUE, replace any of the same names.
func withVariables(environment, variables []string) []string {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		environment = slices.DeleteFunc(environment, func(old string) bool { return strings.HasPrefix(old, name+"=") })
	}
	return append(environment, variables...)
}

func hostName() string {
	name, _ := os.Hostname() // only for messages
	return name
}
