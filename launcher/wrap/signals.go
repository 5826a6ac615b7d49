package wrap

/*
#include <stdlib.h>
#include "witness.h"
*/
import "C"

import (
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// passedOn are the signals that others send to a job, and that would end this process or be lost in it. The signals of
// job control are not among them: a terminal stops and continues the whole group.
var passedOn = append([]syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGTERM, syscall.SIGXCPU, syscall.SIGWINCH, syscall.SIGPWR,
}, realTimeSignals()...)

// realTimeSignals lists those that neither the C library nor Go keeps for itself.
func realTimeSignals() (list []syscall.Signal) {
	const first, last = 35, 64
	for sig := syscall.Signal(first); sig <= last; sig++ {
		list = append(list, sig)
	}
	return list
}

// senderTime is how long a sender may take to signal all of a job's processes, one by one.
const senderTime = 100 * time.Millisecond

// A relay passes on the signals that were sent to this process alone.
//
// A terminal, mpirun and some set-ups of Slurm signal all of a job's processes, and a second Ctrl-C or SIGUSR1 means
// something else to many programs. A signal does not say who else got it. So the relay keeps a witness: an idle child
// process, which stands where the command does. What has reached the witness has reached the command.
type relay struct {
	caught  chan os.Signal
	command *os.Process

	// mu guards the rest.
	mu      sync.Mutex
	witness witness
	// witnessed has the time at which the witness last gave up each signal.
	witnessed map[syscall.Signal]time.Time
	received  map[syscall.Signal]bool
	stopped   bool
}

// catchSignals starts to collect signals. Those that this process was started to ignore, as by nohup, are ignored
// again instead, so that the command inherits that.
func catchSignals() *relay {
	r := &relay{
		caught:    make(chan os.Signal, len(passedOn)),
		witnessed: map[syscall.Signal]time.Time{},
		received:  map[syscall.Signal]bool{},
	}
	if wasIgnored(syscall.SIGPIPE) {
		signal.Ignore(syscall.SIGPIPE)
	}
	for _, sig := range passedOn {
		if wasIgnored(sig) {
			signal.Ignore(sig)
		} else {
			signal.Notify(r.caught, sig)
		}
	}
	return r
}

func wasIgnored(sig syscall.Signal) bool { return C.nb_was_ignored(C.int(sig)) != 0 }

// passTo starts to pass signals to a command that has started with args.
func (r *relay) passTo(command *os.Process, args []string) {
	r.command = command
	// The witness is younger than the command, so it cannot hold a signal that the command has missed.
	r.witness = startWitness(args)
	// A command may handle a signal that it inherited as ignored.
	for _, sig := range passedOn {
		signal.Notify(r.caught, sig)
	}
	go func() {
		for sig := range r.caught {
			go r.pass(sig.(syscall.Signal))
		}
	}()
}

// pass sends the command a signal that has just come, unless the command has got it too.
func (r *relay) pass(sig syscall.Signal) {
	came := time.Now()
	r.mu.Lock()
	r.received[sig] = true
	r.mu.Unlock()

	time.Sleep(senderTime)

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return
	}
	if r.witness.got(sig) {
		r.witnessed[sig] = time.Now()
	}
	// In the witness, signals of one kind that come in quick succession merge into one.
	witnessed := r.witnessed[sig].After(came.Add(-senderTime))
	// The witness cannot speak for a command that has left the group, as timeout and setsid do.
	group, _ := syscall.Getpgid(r.command.Pid) // a command that has ended needs no signal
	if !witnessed || group != syscall.Getpgrp() {
		_ = r.command.Signal(sig)
	}
}

// hasReceived reports whether this process has been sent a signal.
func (r *relay) hasReceived(sig syscall.Signal) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// A signal to the whole group may end the command before it is seen here.
	return r.received[sig] || r.witness.got(sig)
}

// stop ends the passing of signals. They are still caught.
func (r *relay) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.witness.stop()
}

// A witness is a child process that keeps the signals that it is sent until it is asked for them. One that could not
// be started, or has been killed, has got none: a signal may then come twice, but is never lost.
type witness struct{ c C.nb_witness }

// startWitness starts the witness of a command. Its title has the command's words and not this program's, so that
// whoever picks processes by their words picks the witness just when they pick the command.
func startWitness(args []string) witness {
	title := C.CString("witness of " + strings.Join(args, " "))
	defer C.free(unsafe.Pointer(title))
	return witness{C.nb_start_witness(title)}
}

// got reports whether the witness was sent a signal since it was last asked for that one.
func (w witness) got(sig syscall.Signal) bool { return C.nb_ask_witness(w.c, C.int(sig)) != 0 }

func (w witness) stop() { C.nb_stop_witness(w.c) }
