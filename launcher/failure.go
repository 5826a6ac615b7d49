package launcher

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
)

// A Kind says why a job failed.
type Kind string

// The kinds of failure.
const (
	Error    Kind = "error"    // work returned one, or the processes contradict each other
	Deadline Kind = "deadline" // a phase took too long
	Lost     Kind = "lost"     // a process died or fell silent
	Signal   Kind = "signal"   // a process was told to stop
	Missing  Kind = "missing"  // a process never joined
)

// A Status says how a process stood when the job failed.
type Status string

// The statuses.
const (
	Waiting  Status = "waiting"  // alive, and not known to be at fault
	Stopped  Status = "stopped"  // alive, but behind the others when a deadline passed
	Failed   Status = "failed"   // work returned an error
	Finished Status = "finished" // work returned, without failing the job
	Silent   Status = "silent"   // connected, but not answering
	Dead     Status = "dead"     // its connection ended
	Absent   Status = "absent"   // it never joined
)

// A Failure is the account of a job that did not finish.
type Failure struct {
	Kind      Kind
	Code      int    // the exit code
	Cause     int    // the index of the process where the trouble began, as far as is known
	Headline  string // the first line of Text
	Text      string // what failed, where, and what to do next, in unindented lines
	OwnLog    bool   // no launcher gathers the processes' output, so this one's reader may not see the report
	Reporting bool   // this process is the one that reports
	// Processes holds those of which something is known, in order. That is all
	// of them, unless process 0 is lost.
	Processes []Process
}

// A Process is one process's part in a failure.
type Process struct {
	Index    int
	Host     string // empty if it never joined
	Pid      int
	Ranks    []int
	Status   Status
	Behind   []int // if Stopped, those of its ranks that are furthest behind
	Phase    Phase // for one that did not answer, the reporter's
	Error    string
	Evidence json.RawMessage
}

func (f Failure) verdict() verdict {
	return verdict{Code: f.Code, Kind: f.Kind, Cause: f.Cause, Headline: f.Headline}
}

func (v verdict) failure() Failure {
	return Failure{Code: v.Code, Kind: v.Kind, Cause: v.Cause, Headline: v.Headline}
}

// An account is what the reporter has learnt of one process.
type account struct {
	state
	status  Status // empty, until diagnose judges it, for one that answered
	unknown bool   // only process 0 could have asked it
	fate    string // if Dead: "died", "exited with code 7"
	behind  []int
}

func (a account) process(index int, ranks numbering) Process {
	return Process{Index: index, Host: a.Host, Pid: a.Pid, Ranks: ranks.of(index), Status: a.status,
		Behind: a.behind, Phase: a.At.Phase, Error: a.Error, Evidence: a.Evidence}
}

// A diagnosis works out a failure from its first sign and the accounts, by index.
type diagnosis struct {
	cause    cause
	accounts []account
	ranks    numbering
	reporter int
}

// diagnose finds the real cause, which the first sign often only echoes: the
// death of one process is an error or a missed deadline in the others, and makes
// mpirun send them SIGTERM.
func diagnose(c cause, accounts []account, ranks numbering, reporter int) Failure {
	q := diagnosis{c, accounts, ranks, reporter}
	for i := range accounts {
		switch a := &accounts[i]; {
		case a.status != "" || a.unknown:
			a.At.Phase = accounts[reporter].At.Phase
		case a.failsJob(), c.Kind == Error && c.Index == i && a.Error != "":
			a.status = Failed
		case a.Finished:
			a.status = Finished
		default:
			a.status = Waiting
		}
	}
	f := Failure{Kind: c.Kind, Code: exitLost, Cause: c.Index}
	var lines []string
	dead, silent := q.having(Dead), q.having(Silent)
	switch {
	case c.Kind == Error && c.Text != "":
		f.Code, lines = c.Code, []string{c.Text}
	case c.Kind == Signal && (c.Signal != syscall.SIGTERM || len(dead) == 0):
		f.Code, lines = 128+int(c.Signal), q.signalText()
	case len(dead) > 0:
		if !slices.Contains(dead, c.Index) {
			f.Cause = dead[0]
		}
		f.Kind, lines = Lost, q.deadText(f.Cause)
	case c.Kind == Error && accounts[c.Index].status == Failed:
		f.Code, lines = accounts[c.Index].Code, q.errorText()
	case len(silent) > 0:
		f.Kind, f.Cause, lines = Lost, silent[0], q.silentText()
	case c.Kind == Missing && len(q.having(Absent)) > 0:
		f.Cause, lines = q.having(Absent)[0], q.missingText()
	case c.Kind == Deadline:
		if stopped := q.markStopped(); len(stopped) > 0 {
			f.Cause = stopped[0]
		}
		lines = q.deadlineText(f.Cause)
	case c.Kind == Error:
		f.Kind = Lost
		lines = q.withOthers(fmt.Sprintf("%s left the job while the others expected more of it", q.who(c.Index)), sameBuild)
	default:
		// It answered, or joined, just too late.
		lines = q.withOthers("a process answered only after the deadline had passed", "the machine or the network is very slow: -T allows more time")
	}
	f.Text = strings.Join(lines, "\n")
	f.Headline, _, _ = strings.Cut(f.Text, "\n")
	for i, a := range accounts {
		if !a.unknown {
			f.Processes = append(f.Processes, a.process(i, ranks))
		}
	}
	return f
}

func (q diagnosis) having(status Status) []int {
	var indexes []int
	for i, a := range q.accounts {
		if a.status == status {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// markStopped finds the ranks that the others are waiting for: those that have
// come least far. If all have come equally far, none is marked.
func (q diagnosis) markStopped() []int {
	progress := func(a account, local int) []int64 {
		var issued int64
		if local < len(a.Issued) {
			issued = a.Issued[local]
		}
		return []int64{a.At.Round, a.At.Step, issued}
	}
	var least []int64
	var busy []int
	for _, i := range q.having(Waiting) {
		if a := q.accounts[i]; !a.At.Waiting {
			busy = append(busy, i)
			for local := range q.ranks.perProcess {
				if p := progress(a, local); least == nil || slices.Compare(p, least) < 0 {
					least = p
				}
			}
		}
	}
	behind, count := map[int][]int{}, 0
	for _, i := range busy {
		for local, rank := range q.ranks.of(i) {
			if slices.Equal(progress(q.accounts[i], local), least) {
				behind[i], count = append(behind[i], rank), count+1
			}
		}
	}
	if count == len(q.accounts)*q.ranks.perProcess {
		return nil
	}
	for i, ranks := range behind {
		q.accounts[i].status, q.accounts[i].behind = Stopped, ranks
	}
	return q.having(Stopped)
}
