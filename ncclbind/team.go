package ncclbind

// #include "core.h"
import "C"

import (
	"runtime"
	"strings"
	"unsafe"

	"ncclbench/bench/backend"
)

// A team is some neighbouring local ranks, as the C core takes them. One thread drives a team at a time.
type team struct {
	c *C.nb_team
	// first is the local rank of the team's first member.
	first int
}

// size counts the team's ranks.
func (t team) size() int { return int(t.c.count) }

// end is the local rank that follows the team's last member.
func (t team) end() int { return t.first + t.size() }

// err turns the status of a call into the C core into the team's failure, or nil if the call worked. A failure that
// the core could not pin on one rank belongs to all the team's ranks.
func (t team) err(status C.int) error {
	if status == 0 {
		return nil
	}
	failure := &backend.Error{Text: strings.TrimSpace(C.GoString(&t.c.failure[0]))}
	for i := range t.size() {
		if t.c.culprit == C.NB_NO_CULPRIT || int(t.c.culprit) == i {
			failure.Ranks = append(failure.Ranks, t.first+i)
		}
	}
	return failure
}

// wait returns when the streams of all the team's ranks are idle.
func (t team) wait() error { return t.err(C.nb_wait(t.c)) }

// teams divides the local ranks equally among count teams, which can meet each other in nb_meet.
func (g *GPUs) teams(count int) []team {
	teams := make([]team, count)
	size := len(g.ranks) / count
	arrivals := allocateOne[C.int64_t]()
	for i := range teams {
		teams[i] = team{first: i * size, c: &C.nb_team{
			cuda:     g.driver.api,
			nccl:     g.library.api,
			ranks:    &g.ranks[i*size],
			count:    C.int(size),
			aborted:  (*C.int)(unsafe.Pointer(g.aborted)),
			teams:    C.int(count),
			arrivals: arrivals,
		}}
	}
	return teams
}

// startWorker starts a thread that runs the functions it is sent. CUDA's current context and NCCL's open group belong
// to a thread, so the goroutine keeps its thread for good.
func startWorker() chan func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread()
		for f := range work {
			f()
		}
	}()
	return work
}

// onThreads runs work for each thread's team, on the team's own thread, and returns the first failure. A failure also
// ends the other threads' waiting for the GPU. The calling thread drives the first team.
func (g *GPUs) onThreads(work func(team) error) error {
	if len(g.workers) == 0 {
		return work(g.threads[0])
	}
	errs := make(chan error, len(g.threads))
	run := func(t team) {
		err := work(t)
		// The cause is sent before the others can fail with "aborted".
		errs <- err
		if err != nil {
			g.endWaiting()
		}
	}
	for i, worker := range g.workers {
		worker <- func() { run(g.threads[i+1]) }
	}
	run(g.threads[0])
	var first error
	for range g.threads {
		err := <-errs
		if first == nil {
			first = err
		}
	}
	return first
}
