package export

import (
	"fmt"
	"io"
	"strings"

	"ncclbench/results"
	"ncclbench/results/grid"
	"ncclbench/results/internal/soak"
)

// mostStretches is far more rows than a burn writes. They are kept until its end, as its verdict comes first.
const mostStretches = 10_000

func (s *subject) isBurn() bool { return s.Collective == results.BurnName }

func writeBurn(out io.Writer, a soak.Account) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", a.Verdict, results.Plain(a.Reason))
	for _, fact := range a.Facts {
		fmt.Fprintf(&text, "  %-12s %s\n", fact.Name+":", results.Plain(fact.Value))
	}
	for i, table := range a.Tables {
		lines, err := grid.Render(table, []string{"lllr", "r"}[i])
		if err != nil {
			return err
		}
		text.WriteString("\n" + lines)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func (e markdownEncoder) burn(a soak.Account) {
	fmt.Fprintf(e.out, "**%s**: %s\n\n", a.Verdict, literal(a.Reason))
	for _, fact := range a.Facts {
		e.bullets(fact.Name, []string{fact.Value})
	}
	for _, table := range a.Tables {
		fmt.Fprintln(e.out)
		for i, row := range table {
			if e.cells(row...); i == 0 {
				fmt.Fprintln(e.out, strings.Repeat("|--:", len(row))+"|")
			}
		}
	}
	fmt.Fprintln(e.out)
}
