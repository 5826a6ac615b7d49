package describe

import (
	"cmp"
	"fmt"

	"ncclbench/results"
	"ncclbench/results/units"
)

// NotChecked is said of a run whose data nothing validated.
const NotChecked = "not checked"

// Checks tallies a run's validation over both placements, so that every format gives the same account of it.
type Checks struct {
	// Checked counts the measurements that were validated, and Failed those of them with wrong data.
	Rows, Checked, Failed int
	operations            results.Operations
	// wrong counts elements, and firstWrong says where the first of them was.
	wrong      int64
	firstWrong string
}

// ChecksOf tallies a whole run.
func ChecksOf(run *results.Run) (c Checks) {
	for _, row := range run.Rows {
		c.Add(row)
	}
	return c
}

// Add counts a row, unless it only breaks down another.
func (c *Checks) Add(row results.Row) {
	if row.Part != nil {
		return
	}
	c.Rows++
	for _, m := range row.Placements {
		c.operations.Ran += m.Operations.Ran
		c.operations.Checked += m.Operations.Checked
		if m.Wrong == results.Unchecked {
			continue
		}
		c.Checked++
		if m.Wrong == 0 {
			continue
		}
		c.Failed++
		c.wrong += m.Wrong
		if c.firstWrong == "" {
			c.firstWrong = row.WhereWrong(m)
		}
	}
}

// Coverage says how many operations were checked of how many ran, or is empty if that is not known.
func (c Checks) Coverage() string {
	if c.operations.Ran == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %s", c.operations.Checked, units.Count(c.operations.Ran, "operation"))
}

// WrongData says how much data was wrong, or is empty if none was. end may be nil.
func (c Checks) WrongData(end *results.End) string {
	switch {
	case c.Failed > 0:
		return fmt.Sprintf("%s in %d of %s, first at %s",
			units.Count(c.wrong, "wrong element"), c.Failed, units.Count(c.Checked, "measurement"), c.firstWrong)
	case end != nil && end.OutOfBounds > 0: // old logs tell of wrong data in the footer alone
		return "the footer counts " + units.Count(end.OutOfBounds, "wrong result")
	}
	return ""
}

// Outcome is "failed", NotChecked, "incomplete" or "passed". end may be nil.
func (c Checks) Outcome(end *results.End) string {
	switch {
	case c.WrongData(end) != "":
		return "failed"
	case c.Checked == 0:
		return NotChecked
	case end == nil || end.Failure != "" || end.Damage != "" || end.Untested != "":
		return "incomplete"
	}
	return "passed"
}

// Verdict is the Outcome with its figures.
func (c Checks) Verdict(end results.End) string {
	switch outcome := c.Outcome(&end); outcome {
	case "failed":
		return "FAILED: " + c.WrongData(&end)
	case "incomplete":
		if end.Failure == "" {
			return "incomplete: " + cmp.Or(end.Damage, end.Untested)
		}
		return "incomplete: no wrong element in the " + units.Count(c.Checked, "measurement") + " before the run stopped"
	case "passed":
		return "passed: no wrong element in " + units.Count(c.Checked, "measurement")
	default:
		return outcome
	}
}
