package report

import (
	"ncclbench/results"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/soak"
)

// A burn is the account of a soak test.
type burn struct {
	Verdict, Reason string
	Facts           []describe.Fact
	Tables          []table
}

func burnOf(run *results.Run) burn {
	account := soak.Of(run, run.End)
	b := burn{Verdict: account.Verdict, Reason: account.Reason}
	for _, fact := range account.Facts {
		if fact.Name != "Note" { // the head of the page has those
			b.Facts = append(b.Facts, fact)
		}
	}
	for i, text := range account.Tables {
		b.Tables = append(b.Tables, tableOf([]string{"By algorithm and protocol", "Over time"}[i], text))
	}
	return b
}
