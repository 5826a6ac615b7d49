package nccllog

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"ncclbench/results/internal/lines"
)

// A Log gathers what any program printed while it used NCCL. Its memory grows
// with the number of processes, not with the length of the text. The zero Log is ready to use.
type Log struct {
	// Watch, unless it is nil, is given every message.
	Watch func(Line)
	// Traced says that the job left other traces of NCCL, so that a log with no line of NCCL's is no surprise.
	Traced bool

	processes []*loggedProcess // in the order of their first lines
	byKey     map[processKey]*loggedProcess
	// recentHosts are the hosts of the latest processes.
	recentHosts []string
	// crashed is the last process of the file to report a signal, and hostsCrashed says that several hosts have.
	crashed      *loggedProcess
	hostsCrashed bool

	// file and line are the place that is being read.
	file string
	line int
	// clues counts the clues so far, and gives each its order.
	clues int
	// usesNCCL is set once there is any line of NCCL's, or of a program that is known to use it.
	usesNCCL bool
	// hasTraceback is set once Python has printed a traceback.
	hasTraceback bool
	runs         testsRuns
	snippet      snippet
	// kernel is nil unless the current run has a kernel in place of NCCL's calls.
	kernel *kernelRun

	// activities has the signs of life in each file. The last is that of the file that is being read.
	activities []*activity
	program    programFacts
	links      linkSpeeds
	// harmless has the first of NCCL's warnings that never explain a failure.
	harmless []clue
	// waiting is the place of the program's last line that tells of a wait for other ranks.
	waiting moment
	// inWarningSince is the line of a warning whose stack may still follow, or 0. ignoresException says that the
	// warning is Python's, so that the exception after the stack is a part of it too.
	inWarningSince   int
	ignoresException bool
	traceback        pendingClue
}

// A Line is one message of a log, without its prefix.
type Line struct {
	// Host, PID and Device are from NCCL's prefix, and Rank is from PyTorch's, or -1.
	Host              string
	PID, Device, Rank int
	Text              string
	File              string
	Number            int
}

// Place is "FILE:LINE".
func (l Line) Place() string { return fmt.Sprintf("%s:%d", l.File, l.Number) }

// Read adds UTF-8 text to the log. The files of one job, such as one for each
// process, are read one after another. The name is for messages.
func (l *Log) Read(name string, r io.Reader) error {
	l.file = name
	l.activities = append(l.activities, &activity{})
	l.inWarningSince, l.ignoresException = 0, false
	l.crashed, l.hostsCrashed = nil, false
	l.kernel = nil
	if l.links == nil {
		l.links = linkSpeeds{}
	}
	known := len(l.processes)
	err := lines.Reader{CutLong: startOfLastMessage}.Each(r, func(line lines.Line) error {
		l.line = line.Number
		text := strings.ReplaceAll(line.Text, "\t", " ")
		// A traceback shows the line that raised, where a message may be written in pieces.
		if strings.Contains(text, `" "`) && strings.Contains(text, "raise ") {
			text = strings.ReplaceAll(text, `" "`, "")
		}
		splitMessages(text, l.addMessage)
		return nil
	})
	l.keepTraceback()
	joinRankToProcess(l.processes[known:])
	return err
}

// startOfLastMessage picks where to cut an overlong line: between two of NCCL's messages, if its second half has one.
func startOfLastMessage(text string) int {
	marker := max(strings.LastIndex(text, "NCCL INFO "), strings.LastIndex(text, "NCCL WARN "))
	if marker <= len(text)/2 {
		return len(text)
	}
	_, start := parsePrefix(text[:marker])
	return start
}

// activity gives the signs of life in the file that is being read.
func (l *Log) activity() *activity { return l.activities[len(l.activities)-1] }

// addMessage gives a message to the process that wrote it.
func (l *Log) addMessage(m message) {
	var p *loggedProcess
	// PyTorch puts a rank and a blank before each line of an exception that nothing caught.
	uncaught := strings.HasPrefix(m.text, "[rank") && strings.Contains(m.text, "]: ")
	if m.level == NotNCCL {
		p = l.readProgramMessage(&m)
	} else {
		l.usesNCCL = true
		p = l.process(processKey{host: l.hostOf(m), pid: m.pid})
		p.note(m)
		p.setUp.note(m, l.activity().now())
		if p.setUp.stage != noStage {
			l.activity().noteNCCLStarts()
		}
		if p.setUp.noteCall(m.text) {
			l.activity().steps++
		}
		l.links.note(p.choices.Host, m.text)
	}
	line := l.lineOf(p, m)
	if l.Watch != nil {
		l.Watch(line)
	}
	if !l.usesNCCL && !l.snippet.tooLong && (!isCode(m.text) || strings.Contains(m.text, "raise ")) {
		l.snippet.add(line)
	}
	if m.level == NotNCCL {
		l.program.note(m.text, line.Rank)
		l.noteKernel(m.text)
		l.weighProgramLine(p, m, uncaught)
	} else {
		l.weighNCCLLine(p, m)
	}
}

// weighNCCLLine keeps a message of NCCL's if it is a clue or a warning.
func (l *Log) weighNCCLLine(p *loggedProcess, m message) {
	c, found := classify(m)
	switch {
	case found:
		c.severity = severityOfWarning(c)
		l.addClue(p, c)
	case m.level == Warn:
		l.addHarmless(clue{Level: Warn, order: l.clues, message: m.text})
	}
}

// addHarmless keeps a warning that explains no failure, to be shown.
func (l *Log) addHarmless(c clue) {
	const mostKept = 256
	if len(l.harmless) < mostKept {
		l.harmless = append(l.harmless, c.quoted())
	}
}

// weighProgramLine keeps a line of the program's as a clue, or counts it as a sign of life.
func (l *Log) weighProgramLine(p *loggedProcess, m message, uncaught bool) {
	l.noteIgnoredException(m.text)
	c, found := l.classifyProgramLine(p, m)
	// A traceback quotes the code that raised, whose message is then real.
	if found && (l.hasTraceback || !isCode(m.text)) {
		c.severity = l.severityOfError(c, uncaught)
		// PyTorch prints a stack of C++ with some warnings, which is then no sign of a crash.
		if c.Rule != ruleCrash || c.severity != mild || !isStack(m.text) {
			l.addClue(p, c)
		}
		return
	}
	if containsAny(m.text, waitingLines...) {
		l.waiting = l.activity().now()
	}
	l.activity().note(m.text)
}

func (l *Log) addClue(p *loggedProcess, c clue) {
	if c.Weight == isNotice {
		p.choices.notice(c)
		return
	}
	l.clues++
	c.order = l.clues
	c.kernel = l.kernel
	c.place = Line{File: l.file, Number: l.line}.Place()
	c.moment = l.activity().now()
	if c.Rule == ruleUnknown && c.Level == NotNCCL && strings.Contains(c.message, "Traceback (most") {
		l.traceback = pendingClue{p, c}
		return
	}
	l.keep(p, c)
}

func (l *Log) keep(p *loggedProcess, c clue) {
	p.Excerpt.add(c)
	if c.Level == NotNCCL && c.severity != mild {
		l.runs.failed = true
	}
}

// lineOf describes a message for Watch.
func (l *Log) lineOf(p *loggedProcess, m message) Line {
	line := Line{PID: m.pid, Device: m.device, Rank: -1, Text: m.text, File: l.file, Number: l.line}
	if m.pid != 0 {
		line.Host = p.choices.Host
	} else if p.Host == "" && len(p.Ranks) > 0 {
		line.Rank = p.Ranks[0].Rank
	}
	return line
}

var (
	torchRank = regexp.MustCompile(`^\[rank(\d+)\]:?`)
	// PyTorch also names a version in its errors, but never with NCCL's suffix.
	versionBanner = regexp.MustCompile(`NCCL version \d+\.\d+\.\d+\+cuda[\d.]{1,8}`)
	// crashTag is the "[host:pid]" that UCX and Open MPI put before what they say of a signal.
	crashTag = regexp.MustCompile(`^\[([\w.-]+):(\d+) *[:\]]`)
	// crashFrame matches a line of a backtrace, as UCX or the C library prints it.
	crashFrame = regexp.MustCompile(`(^|\s)\d+ +0x0000|\[0x[0-9a-f]+\]|== backtrace`)
)

// readProgramMessage returns the process that wrote a message with no prefix of NCCL's. It takes PyTorch's prefix off
// the message, and makes a warning of it if PyTorch is only quoting NCCL.
func (l *Log) readProgramMessage(m *message) *loggedProcess {
	var key processKey
	if strings.HasPrefix(m.text, "[rank") {
		if found := torchRank.FindStringSubmatch(m.text); found != nil {
			key = processKey{hasRank: true, rank: number(found[1])}
			m.text = m.text[len(found[0]):]
		}
	} else if p := l.readTestsLine(m.text); p != nil {
		return p
	} else if p := l.crashedProcess(m.text); p != nil {
		return p
	}
	if strings.Contains(m.text, "NCCL version ") {
		for _, banner := range versionBanner.FindAllString(m.text, -1) {
			l.usesNCCL = true
			l.process(processKey{version: banner}).Excerpt.note(message{text: banner})
		}
	}
	p := l.process(key)
	if p.quotesNCCLNext {
		if warning := lines.TrimPrefixes(m.text); warning != "" {
			m.level, m.text = Warn, warning
		}
	}
	p.quotesNCCLNext = strings.HasSuffix(strings.TrimSpace(m.text), "Last error:")
	return p
}

// crashedProcess returns the process that a signal's report or a frame of its backtrace is about, or nil. Once several
// hosts have crashed, a frame with no tag may be any one's.
func (l *Log) crashedProcess(text string) *loggedProcess {
	isSignal := strings.Contains(text, "ignal") // with a small or a capital S
	isFrame := l.crashed != nil && containsAny(text, "0x", "== backtrace") && crashFrame.MatchString(text)
	if !isSignal && !isFrame {
		return nil
	}
	if found := crashTag.FindStringSubmatch(text); found != nil {
		p := l.process(processKey{host: found[1], pid: number(found[2])})
		l.hostsCrashed = l.hostsCrashed || l.crashed != nil && l.crashed.choices.Host != p.choices.Host
		l.crashed = p
		return p
	}
	if isFrame && !l.hostsCrashed {
		return l.crashed
	}
	return nil
}
