// Package comment writes the "#" lines around a table's rows, in a form that
// cannot mislead the programs that parse the table.
package comment

import (
	"bytes"
	"fmt"
	"strings"

	"ncclbench/results"
)

// Printf appends text to b with "# " before each of its lines. The text may
// come from a log or a file, so anything unprintable in it is replaced.
func Printf(b *bytes.Buffer, format string, args ...any) {
	// SuperBench takes the last line that holds this word for the table's header.
	text := strings.ReplaceAll(fmt.Sprintf(format, args...), "out-of-place", "out of place")
	for line := range strings.SplitSeq(strings.TrimRight(text, "\r\n"), "\n") {
		b.WriteString(strings.TrimRight("# "+results.Plain(line), " "))
		b.WriteByte('\n')
	}
}
