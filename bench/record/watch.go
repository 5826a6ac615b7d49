package record

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"ncclbench/launcher/wrap"
	"ncclbench/results"
	"ncclbench/results/live"
	"ncclbench/results/units"
)

const (
	// tick is how often a watcher wakes. It reads a file only when a stall may be due.
	tick = 100 * time.Millisecond
	// A tick that is longer than longestTick means that the job was suspended, as by Ctrl-Z or by the scheduler.
	longestTick = 3 * time.Second
	// killGrace is the time between SIGTERM and SIGKILL.
	killGrace = 10 * time.Second
)

// A watcher follows the files of one command's processes.
type watcher struct {
	*setup
	voice   *voice
	command *wrap.Command
	// prefix begins the names of the command's files.
	prefix    string
	processes []*process

	inquiry       inquiry
	stalls, kills journal
	toldOfGraphs  bool
	// awake is the time since the job last began to run. A wait counts for no longer than that.
	awake awakeClock
	// killed says that the watcher has ended the job.
	killed atomic.Bool
}

func newWatcher(s *setup, v *voice, command *wrap.Command, prefix string) *watcher {
	if s.KillAfter > 0 {
		s.Stall = min(s.Stall, s.KillAfter)
	}
	return &watcher{
		setup: s, voice: v, command: command, prefix: prefix,
		inquiry: inquiry{setup: s, versions: map[string]results.Version{}},
		stalls:  journal{stem: filepath.Join(s.marks(), "stall-")},
		kills:   journal{stem: filepath.Join(s.marks(), "kill-")},
	}
}

// watch runs until the command ends, or until it has ended the command.
func (w *watcher) watch(running context.Context) {
	const longestBetweenLooks, betweenKillChecks = 5 * time.Second, time.Second
	go w.awake.run(running)
	started := time.Now()
	var nextLook, nextListing, nextKillCheck time.Time
	for {
		now := time.Now()
		if now.After(nextListing) {
			w.findFiles()
			// A file that appears just now cannot show a stall before the next listing.
			nextListing = now.Add(w.Stall / 2)
		}
		if now.After(nextLook) && w.processes == nil && w.inquiry.cause != unfitNCCL {
			w.inquire()
			nextLook = now.Add(min(now.Sub(started)/4, longestBetweenLooks))
		}
		for _, p := range w.processes {
			if now.After(p.nextRead) {
				w.check(p)
			}
		}
		if w.KillAfter > 0 && now.After(nextKillCheck) {
			if w.mustKill() {
				w.kill()
				return
			}
			nextKillCheck = now.Add(betweenKillChecks)
		}

		select {
		case <-running.Done():
			return
		case <-time.After(tick):
		}
	}
}

// findFiles adds the command's new files to those that are watched.
func (w *watcher) findFiles() {
	known := map[string]bool{}
	for _, p := range w.processes {
		known[p.Path] = true
	}
	for _, path := range live.Files(w.Folder) {
		if known[path] || !strings.HasPrefix(filepath.Base(path), w.prefix) {
			continue
		}
		w.stalls.update()
		w.kills.update()
		w.processes = append(w.processes, &process{
			Process: live.Process{Path: path}, firstFresh: notStalled,
			firstStall: len(w.stalls.episodes), firstKill: len(w.kills.episodes),
		})
	}
}

// inquire looks for what keeps the command from being recorded, and tells at once what cannot change.
func (w *watcher) inquire() {
	w.inquiry.look(w.command.Processes())
	if w.inquiry.cause == unfitNCCL {
		w.inquiry.report(w.voice)
	}
}

// conclude says what is left to say when the command has ended.
func (w *watcher) conclude(exit wrap.Exit) {
	if w.killed.Load() {
		return
	}
	if exit.Crash != "" {
		w.voice.sayOn(exit.Crash, crashNotice(w.args[0], exit))
	}
	if w.processes == nil {
		w.findFiles()
	}
	if w.processes == nil && w.inquiry.cause != unfitNCCL {
		w.inquiry.report(w.voice)
	}
	for _, p := range w.processes {
		// A job may finish too soon after its stall for check to be sure that it moves.
		if p.stall != nil && exit.Code == 0 && p.Read() == nil && p.hasMoved() {
			w.endStall(p)
		}
	}
}

// mustKill reports whether the job has stalled for KillAfter, here or in the processes of another record.
func (w *watcher) mustKill() bool {
	if !w.kills.update() {
		return false
	}
	for _, p := range w.processes {
		if p.State == nil {
			continue
		}
		if w.kills.find(p.firstKill, func(e *episode) bool { return e.Told && e.covers(p.State) }) != nil {
			return true
		}
		if p.stall == nil || !p.stall.Told || !w.hasStalled(p, w.KillAfter) || time.Now().Before(p.nextKill) {
			continue
		}
		// The others end their processes only once the episode is written, so that the survey sees them alive.
		e := w.kills.add(func() episode {
			ending := fmt.Sprintf("ending the job after %s with no progress (--kill-after)", seconds(w.KillAfter))
			return w.survey(p, w.KillAfter, ending, "the recording is kept")
		})
		p.nextKill = time.Now().Add(w.Stall)
		return e != nil && e.Told
	}
	return false
}

// kill ends the command and all that it has started on this host.
func (w *watcher) kill() {
	w.killed.Store(true)
	left := w.command.Processes()
	for _, p := range left {
		p.Signal(syscall.SIGTERM)
	}
	for start := time.Now(); len(left) > 0 && time.Since(start) < killGrace; time.Sleep(tick) {
		left = slices.DeleteFunc(left, wrap.Process.Ended)
	}
	if len(left) == 0 {
		return
	}
	// A command such as torchrun may have started its processes again.
	if left[0].Pid == w.command.Pid() {
		left = append(left, w.command.Processes()...)
	}
	for _, p := range left {
		p.Signal(syscall.SIGKILL)
	}
}

// seconds writes a length of time for a notice.
func seconds(d time.Duration) string {
	if d < time.Second || d > 10*time.Minute {
		return units.RoughTime(float64(d.Microseconds()))
	}
	return fmt.Sprintf("%.0f s", d.Seconds())
}
