package table

import (
	"fmt"
	"math"

	"ncclbench/results"
)

func (t *writer) footer(end results.End) {
	if end.Failure != "" {
		// Parsers take the usual footers for success, and these words for failure.
		t.comment("Test NCCL failure: %s", indented(end.Failure))
	} else if end.Damage != "" {
		t.comment("UNDECIDED: %s", indented(end.Damage))
	} else {
		t.verdicts(end)
	}
	if end.Untested != "" {
		t.comment("Untested: %s", indented(end.Untested))
	}
	t.notes(end.Notes)
	t.printf("#\n")
}

// verdicts prints nccl-tests' footer of a run that reached its end.
func (t *writer) verdicts(end results.End) {
	t.printf("# Out of bounds values : %d %s\n", end.OutOfBounds, verdict(end.OutOfBounds == 0))
	floor := ""
	if end.MinAvgBusBW != 0 {
		floor = verdict(!end.BelowFloor())
	}
	t.printf("# Avg bus bandwidth    : %.6g %s\n#\n", end.AvgBusBW, floor)
	if name := t.program(); name != "" {
		t.comment("Collective test concluded: %s", name)
	}
	if m := end.Memory; m != nil && t.run.Settings.Memory {
		t.printf("# GPU memory usage     : Initialization %s | User-Allocated %s | Collective %s | Total  %s\n",
			memory(m.Init), memory(m.Buffers), memory(m.Collective), memory(m.Init+m.Buffers+m.Collective))
	}
}

func verdict(held bool) string {
	if held {
		return "OK"
	}
	return "FAILED"
}

// memory writes bytes to three digits, with nccl-tests' names for powers of 1024.
func memory(bytes int64) string {
	value, units := float64(bytes), []string{"B", "KB", "MB", "GB"}
	for len(units) > 1 && math.Abs(value) >= 1024 {
		value, units = value/1024, units[1:]
	}
	decimals := 0
	for _, limit := range []float64{100, 10} {
		if math.Abs(value) < limit {
			decimals++
		}
	}
	return fmt.Sprintf("%.*f %s", decimals, value, units[0])
}
