package results

import (
	"fmt"
	"strings"

	"ncclbench/results/units"
)

// WhereWrong locates the first wrong data of one of the row's measurements, as closely as the row records it.
// The text completes "first at ...".
func (r Row) WhereWrong(m *Measurement) string {
	switch {
	case r.Stretch != nil && len(r.Stretch.Errors) > 0:
		return r.Stretch.Errors[0].Where()
	case len(m.Mismatches) > 0 && m.Mismatches[0].Call != "":
		return fmt.Sprint("rank ", m.Mismatches[0].Rank, m.Mismatches[0].Origin())
	case r.Stage != nil:
		return r.Op + " of " + units.Count(r.Size, "rank")
	}
	where := strings.TrimSpace(fmt.Sprintf("%s of %s %s", units.Bytes(r.Size), r.Type, strings.TrimSuffix(r.Op, "none")))
	if len(m.Mismatches) > 0 && m.Mismatches[0].Suggests() != "" {
		where += ", in a check that suggests " + m.Mismatches[0].Suggests()
	}
	return where
}
