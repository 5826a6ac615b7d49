package nccllog

import (
	"math"
	"regexp"
	"slices"
	"strings"
)

// testsRuns follows the runs of nccl-tests in a log, whose headers and footers say how they ended.
type testsRuns struct {
	// begun counts the runs that have listed a rank 0, and ended counts their footers.
	begun, ended int
	// open is set between a run's first rank and its footer, and measuring from its column titles on.
	open, measuring bool
	// overlapped says that a run began before the last had ended, and
	// beganTogether that a run began before the last had even started to measure.
	overlapped, beganTogether bool
	// start is the place of the current run's first rank.
	start moment
	// failed says that the program reported an error in the current run.
	failed bool
	// cluesBefore counts the clues that came before the current run.
	cluesBefore int
}

var (
	// testsRank captures a rank, its pid, its host and its GPU from the header.
	testsRank = regexp.MustCompile(`^# +Rank +(\d+) (?:Group +\d+ )?Pid +(\d+) on +([\w.-]+)\S* device +(\d+)`)
	// testsError captures the host of an error, and testsCaller the host and the pid of the lines that follow it.
	testsError  = regexp.MustCompile(`^([\w.-]+): Test (?:NCCL|CUDA) failure`)
	testsCaller = regexp.MustCompile(`^\.\. ([\w.-]+)\S* pid (\d+): Test failure`)
)

// readTestsLine takes in a line if it is one of nccl-tests'. It returns the process that wrote the line, or nil if
// the line does not say.
func (l *Log) readTestsLine(text string) *loggedProcess {
	if strings.HasPrefix(text, "#") {
		l.readTestsComment(text)
		return nil
	}
	if !strings.Contains(text, ": Test ") {
		return nil
	}
	if found := testsError.FindStringSubmatch(text); found != nil {
		return l.process(processKey{host: found[1]})
	}
	found := testsCaller.FindStringSubmatch(text)
	if found == nil {
		return nil
	}
	// The error came just before, with the host's name and no pid. It belongs to this process.
	p := l.process(processKey{host: found[1], pid: number(found[2])})
	withoutPID := l.process(processKey{host: found[1]})
	for _, c := range withoutPID.Excerpt.Clues {
		p.Excerpt.add(c)
	}
	withoutPID.Excerpt.Clues = nil
	return p
}

// readTestsComment reads a line of a run's header or footer.
func (l *Log) readTestsComment(text string) {
	runs := &l.runs
	if found := testsRank.FindStringSubmatch(text); found != nil {
		l.usesNCCL = true
		rank, device := number(found[1]), number(found[4])
		p := l.process(processKey{host: found[3], pid: number(found[2])})
		// This is the rank in the whole job, so it wins over that in any communicator.
		p.addRank(rank, device, math.MaxInt)
		if rank == 0 {
			runs.begin(l.activity().now())
		}
		return
	}
	switch {
	case strings.Contains(text, " nThread "):
		l.usesNCCL = true
		l.kernel = nil
		runs.cluesBefore = l.clues
		if runs.failed { // the last run ended with its error, and has no footer
			runs.open, runs.failed = false, false
		}
	case strings.Contains(text, " out-of-place "):
		l.usesNCCL = true
		runs.measuring = true
	case strings.Contains(text, " Out of bounds values : "):
		l.endRun(!runs.failed && strings.Contains(text, ": 0 OK"))
	}
}

func (r *testsRuns) begin(now moment) {
	r.start = now
	r.begun++
	if r.open && !r.failed {
		r.overlapped = true
		r.beganTogether = r.beganTogether || !r.measuring
	}
	r.open = true
	r.measuring = false
}

// endRun notes that the processes so far did connect and, if their run passed,
// that whatever NCCL warned of during it was no failure.
func (l *Log) endRun(passed bool) {
	runs := &l.runs
	runs.ended++
	runs.open = false
	if passed {
		l.kernel = nil
	}
	l.activity().finished = passed
	l.activity().workDone = passed
	ofThisRun := func(c clue) bool { return c.order > runs.cluesBefore }
	for _, p := range l.processes {
		p.Excerpt.Connected = true
		p.setUp = setUpState{}
		if !passed {
			continue
		}
		for _, c := range p.Excerpt.Clues {
			if ofThisRun(c) && (c.Level == Warn || c.survived) {
				l.addHarmless(c)
			}
		}
		p.Excerpt.Clues = slices.DeleteFunc(p.Excerpt.Clues, ofThisRun)
	}
}

// wereSeparate reports whether several processes each ran as a job of its own, at the same time.
func (r testsRuns) wereSeparate() bool { return r.beganTogether || r.overlapped && r.ended >= r.begun }
