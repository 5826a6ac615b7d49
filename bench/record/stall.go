package record

import (
	"fmt"
	"time"

	"ncclbench/results/live"
	"ncclbench/results/trace/recording"
)

const notStalled = -1

// A process is one of the command's that has a file.
type process struct {
	live.Process
	// nextRead is when to read the file again. Before nextStall and nextKill, the process starts no episode.
	nextRead, nextStall, nextKill time.Time
	// firstStall and firstKill number the first episodes that are younger than the process. An earlier attempt has the
	// same communicators' hashes if the job sets NCCL_COMM_ID.
	firstStall, firstKill int
	// firstFresh numbers the first episode that began after the process had stalled, or is notStalled.
	firstFresh int

	// stall is the episode that the process is in, or nil. stalled is the process's last state before it moved again.
	stall   *episode
	stalled *recording.Recording
	// moved is when the process was first seen to move after the stall.
	moved time.Time
}

// check reads a process's file, acts on what it shows, and says when to read it again.
func (w *watcher) check(p *process) {
	const whileStalled = time.Second / 2
	err := p.Read()
	pause := tick
	switch {
	case err != nil || p.State.Exited:
		pause = w.Stall / 2
	case p.Silence() > longestTick:
		// It is dead or frozen, which is for those who wait for it to notice.
		pause = min(p.Silence()/4, w.Stall/2)
	case p.stall != nil && !p.stall.Told:
		pause = w.Stall / 2
		if p.hasMoved() {
			p.leaveStall()
			pause = tick
		}
	case p.stall != nil:
		w.followStall(p)
		pause = whileStalled
	case w.hasStalled(p, w.Stall) && time.Now().After(p.nextStall):
		w.joinStall(p)
	default:
		if standstill(p.State) < w.Stall {
			p.leaveStall()
		}
		// The last second is watched closely, since hasStalled needs two readings.
		pause = max(tick, w.Stall-min(standstill(p.State), w.awake.elapsed())-time.Second)
	}
	p.nextRead = time.Now().Add(pause)
}

// standstill is for how long a process may have waited with no progress on any communicator. Where operations are not
// followed to their ends, a process that makes no calls may be waiting too.
func standstill(r *recording.Recording) time.Duration {
	var progress, lastCall time.Duration
	isBlind := false
	for _, comm := range r.Comms {
		progress = max(progress, comm.Progress)
		lastCall = max(lastCall, comm.LastCall)
		isBlind = isBlind || comm.MayWaitUnseen()
	}
	if r.Waited() == 0 && isBlind {
		return r.Alive - max(progress, lastCall)
	}
	return min(r.Waited(), r.Alive-progress)
}

// hasStalled reports whether a process is running, and has stood still for so long.
func (w *watcher) hasStalled(p *process, limit time.Duration) bool {
	return p.IsRunning() && standstill(p.State) >= limit && w.awake.elapsed() >= limit
}

// joinStall puts a stalled process into its job's episode. The record that opens the episode tells the user.
func (w *watcher) joinStall(p *process) {
	complete := w.stalls.update()
	if p.firstFresh == notStalled {
		// The command's other processes come this far too before a survey begins.
		p.firstFresh = w.stalls.begun()
		return
	}
	if !complete {
		return
	}
	p.stall = w.stalls.find(p.firstStall, func(e *episode) bool {
		// An episode that found no stall counts only if it began after this process had stalled.
		return e.covers(p.State) && (e.Told || e.number >= p.firstFresh)
	})
	if p.stall == nil {
		p.stall = w.stalls.add(func() episode {
			return w.survey(p, w.Stall, "no progress for "+seconds(w.Stall),
				"the job runs on, since a long checkpoint looks the same")
		})
	}
	p.stalled, p.moved = p.State, time.Time{}
}

// followStall ends a process's stall once the process has moved on.
func (w *watcher) followStall(p *process) {
	// An abort ends kernels too, and closes their communicators soon after.
	const abortTime = time.Second
	switch {
	case closedComms(p.State) > closedComms(p.stalled):
		// The job may be ending, and only its exit code will tell how. If it goes on instead, it has recovered.
		if p.hasCalledSinceClosing() {
			w.endStall(p)
		}
	case !p.hasMoved():
		p.stalled = p.State
		if p.stall.isOver() {
			// The rest of the job has moved, and this process gets the time of a whole stall to follow.
			p.leaveStall()
			p.nextStall = time.Now().Add(w.Stall)
		}
	case p.moved.IsZero():
		p.moved = time.Now()
	case time.Since(p.moved) > abortTime && p.IsRunning():
		w.endStall(p)
	}
}

// hasMoved reports whether what a stalled process waited for has happened.
func (p *process) hasMoved() bool {
	stoodSince := p.stalled.Alive - standstill(p.stalled)
	return p.State.Alive-standstill(p.State) > stoodSince
}

// hasCalledSinceClosing reports whether the process has made a call since it last closed a communicator.
func (p *process) hasCalledSinceClosing() bool {
	var closed, called time.Duration
	for _, comm := range p.State.Comms {
		closed, called = max(closed, comm.Closed), max(called, comm.LastCall)
	}
	return called > closed
}

func closedComms(r *recording.Recording) (count int) {
	for _, comm := range r.Comms {
		if comm.Closed != 0 {
			count++
		}
	}
	return count
}

// endStall takes a process that has moved out of its episode. If no other waits any more, the user is told.
func (w *watcher) endStall(p *process) {
	hasEnded := func() bool {
		job, _ := w.jobOf(p)
		if whoIsWaitedFor(job, w.Stall) != nil {
			return false
		}
		pause := seconds(standstill(p.stalled))
		w.Say(fmt.Sprintf("progress has resumed after %s, so that was a pause and no hang", pause))
		return true
	}
	if !p.stall.Told || p.stall.isOver() || p.stall.tryEnding(hasEnded) {
		p.leaveStall()
	}
}

func (p *process) leaveStall() { p.stall, p.firstFresh = nil, notStalled }
