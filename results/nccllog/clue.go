package nccllog

import (
	"cmp"
	"strings"
	"unicode"

	"ncclbench/results"
)

// A weight is how much a message says about the cause of a failure. A lower value says more.
type weight int

const (
	isSure           weight = iota // proves the cause
	isLikely                       // usually means the cause
	isUnknownWarning               // a warning of NCCL's that no rule knows
	isWeak                         // only suggests the cause
	isEcho                         // follows from a failure in another process
	isSymptom                      // shows that something failed, but not why
	isNotice                       // is no failure, but deserves a warning
	isHarmless                     // means nothing
)

// A clue is a message that bears on a failure.
type clue struct {
	Rule   string `json:"rule"`
	Weight weight `json:"weight"`
	Level  Level  `json:"level"`
	Device int    `json:"device"`
	Text   string `json:"text"`
	// Source has the file of NCCL's that logged a warning, and the first files that its error passed through.
	Source string `json:"source,omitempty"`

	// order places the clue among the clues of all processes, where one Log holds them all.
	order int
	// place is "FILE:LINE" in a Log, and empty for the log of a running process.
	place string
	// kernel is the run of a kernel during which the clue was logged, or nil.
	kernel *kernelRun
	// survived says that the clue is a warning from which NCCL went on.
	survived bool
	// next is the rule of the process's next warning, once the clue has been picked as its best.
	next string
	// broad says that the clue matched no more than the family of its rule.
	broad bool
	// severity and moment tell, in a Log, whether the job went on after the clue.
	severity severity
	moment   moment
	// Until the clue is quoted, message is its whole text, and at is the offset of the wording that matched.
	message string
	at      int
}

// quoted gives the clue its Text. Most clues repeat one that is already kept, and are spared that work.
func (c clue) quoted() clue {
	if c.message != "" {
		c.Text = quote(c.message, c.at)
		c.Source = quote(c.Source, 0)
		c.message, c.at = "", 0
	}
	return c
}

// weightInProcess is the weight by which the clues of one process are compared. A timeout and a lost peer can each
// follow from the other, and a likely cause may be the echo of an unknown warning. Each pair therefore weighs the
// same, and the earlier clue wins.
func (c clue) weightInProcess() weight {
	switch {
	case c.Rule == ruleHang:
		return isEcho
	case c.Rule == ruleException, c.Rule == ruleOwnFailure:
		return isWeak
	case c.Weight == isUnknownWarning:
		return isLikely
	}
	return c.Weight
}

// vagueness orders symptoms: the error that ends a traceback says more than
// a parent's note of a dead worker, which says more than the traceback's first line. A message that the job
// went on from yields too.
func (c clue) vagueness() int {
	const specific, parentsNote, bareSymptom = 0, 1, 2
	switch {
	case c.Rule == ruleWorkerDied, c.Rule == ruleInterrupted, c.survived:
		return parentsNote
	case c.Rule == ruleUnknown && c.Weight == isSymptom && c.Level == NotNCCL && c.place != "":
		return bareSymptom
	}
	return specific
}

// breakTie orders two clues of equal weight: the less vague comes first, and then the earlier.
func breakTie(a, b clue) int {
	return cmp.Or(cmp.Compare(a.vagueness(), b.vagueness()), cmp.Compare(a.order, b.order))
}

// quote returns a printable part of text, of bounded length and with no secret, that shows offset at.
// All that is kept of a log's own words passes through here.
func quote(text string, at int) string {
	const longest, shownBefore = 320, 120 // bytes
	if masked := results.MaskSecrets(text); masked != text {
		at = min(len(results.MaskSecrets(text[:at])), len(masked))
		text = masked
	}
	if len(text) > longest && at > shownBefore {
		text = "..." + text[at-shownBefore:]
	}
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	text = strings.Map(blankControl, strings.ToValidUTF8(text, ""))
	return strings.Clone(strings.TrimSpace(text)) // a copy, which does not keep the whole line in memory
}

func blankControl(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}

// mayPass reports whether NCCL can go on after a warning that a rule knows.
func (c clue) mayPass() bool { return c.broad || c.Weight != isSure && ruleByID(c.Rule).survivable }

// repeatedAs gives the clue to keep when a later one is like c. The first says most, unless the job went on from it.
// What counts as the sequel is always what follows the last.
func (c clue) repeatedAs(later clue) clue {
	if c.moment.since().progress > 0 && c.severity != fatal && c.moment.file == later.moment.file {
		return later.quoted()
	}
	if c.moment.file == later.moment.file || c.moment.since().progress > 0 {
		c.moment = later.moment
	}
	return c
}
