package ingest

import (
	"maps"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/internal/describe"
	"ncclbench/results/internal/lines"
)

// ownCommentRules read the lines that ncclbench adds to the table. They come before all other rules,
// because a note or a setting can quote any other line.
var ownCommentRules = []commentRule{
	on("# Note: ", `# Note: (.*)`, readNote),
	on("# Env ", `# Env (\w+=.*)`, readEnv),
	on("# Label ", `# Label (\w{1,64})=(.*)`, readLabel),
	on("# Test NCCL failure: ", `# Test NCCL failure: (.*)`, func(t *textReader, run *logRun, groups []string) {
		run.end().Failure = groups[1]
		t.continued = &run.End.Failure
	}),
	on(" FAILED: worst ", `# Limit : (.*) FAILED: worst (.*)`, func(_ *textReader, run *logRun, groups []string) {
		if end := run.End; end != nil && len(end.Limits) < maxComments {
			end.Limits = append(end.Limits, results.Limit{Rule: shorten(groups[1]), Worst: shorten(groups[2])})
		}
	}),
	on("# Untested: ", `# Untested: (.*)`, func(_ *textReader, run *logRun, groups []string) {
		if end := run.End; end != nil {
			end.Untested = shorten(groups[1])
		}
	}),
	on("# Variant ", `# Variant (.*)`, func(_ *textReader, run *logRun, groups []string) {
		run.Variant = groups[1]
	}),
	on(" from ", `# NCCL [\d.]+ from (.*)`, func(_ *textReader, run *logRun, groups []string) {
		run.Context.NCCL.Path = groups[1]
	}),
	on("# Driver ", `# Driver ([\d.]+)(?:, CUDA ([\d.]+))?$`, func(_ *textReader, run *logRun, groups []string) {
		run.Context.Driver, run.Context.CUDA = groups[1], groups[2]
	}),
	on("# CUDA ", `# CUDA ([\d.]+)$`, func(_ *textReader, run *logRun, groups []string) {
		run.Context.CUDA = groups[1]
	}),
	on("# Transports: ", `# Transports: (.*)`, func(_ *textReader, run *logRun, groups []string) {
		run.Context.Transports = strings.Split(groups[1], ", ")
	}),
	on("# Tuner: ", `# Tuner: (.*)`, func(_ *textReader, run *logRun, groups []string) {
		run.Context.Tuner = shorten(groups[1])
	}),
	on("# Beside a load: ", `# Beside a load: (.*)`, func(_ *textReader, run *logRun, groups []string) {
		run.Settings.Beside = shorten(groups[1])
	}),
	on("# Kernel, ", `# Kernel, instead of NCCL's call: (.*) -V (\d{1,3})$`, readKernel),
	on("# Beside (", `# Beside \((.*)\): communication ([\d.]+) us alone.*`+
		`compute ([\d.]+) us alone, ([\d.]+) together.*both ([\d.]+) us`, readBeside),
	on("# Sizes", `# Sizes, instead of a step: ([\d ]+)$`, func(_ *textReader, run *logRun, groups []string) {
		run.Settings.Sizes = nil
		for word := range strings.FieldsSeq(groups[1]) {
			run.Settings.Sizes = append(run.Settings.Sizes, parseInt64(word))
		}
	}),
}

// readKernel is given the kernel's name, and its blocks.
func readKernel(_ *textReader, run *logRun, groups []string) {
	run.Settings.Kernel = shorten(groups[1])
	run.Settings.KernelBlocks = int(parseInt64(groups[2]))
}

// readEnv reads a setting, which counts only before the table.
func readEnv(_ *textReader, run *logRun, groups []string) {
	if run.Context.Env == nil {
		run.Context.Env = map[string]string{}
	}
	if len(run.Context.Env) < maxComments && run.layout == nil {
		maps.Copy(run.Context.Env, results.FilterEnv([]string{shorten(groups[1])}))
	}
}

// readLabel reads a label, which counts only before the table.
func readLabel(_ *textReader, run *logRun, groups []string) {
	if run.Context.Labels == nil {
		run.Context.Labels = map[string]string{}
	}
	if len(run.Context.Labels) < maxComments && run.layout == nil {
		run.Context.Labels[groups[1]] = shorten(strings.TrimSpace(groups[2]))
	}
}

// holdsUsersText reports whether line is one of ncclbench's own that quotes a note, a setting, a label or a name.
func holdsUsersText(line string) bool {
	before, comment, _ := strings.Cut(line, "# ")
	switch word, _, _ := strings.Cut(comment, " "); word {
	case "Note:", "Env", "Label", "Variant":
		return lines.TrimLabels(before) == ""
	}
	return false
}

// longestComment bounds a note, a setting or a message, in bytes.
const longestComment = 8 << 10

// shorten cuts a text to longestComment. It masks the text first, since a part of a secret may not be recognized.
func shorten(text string) string {
	if len(text) > longestComment {
		text = results.MaskSecrets(text)
	}
	if len(text) > longestComment {
		return strings.ToValidUTF8(text[:longestComment], "") + "..."
	}
	return text
}

// reworded brings the caveats of version 1.0 to their present words.
var reworded = strings.NewReplacer(
	"the host backend runs on CPUs:", "the host backend uses CPUs:",
	"a fault is injected on purpose (", "a fault is injected deliberately (",
)

// readNote keeps a note, unless it is a caveat that the run's context will give again.
func readNote(t *textReader, run *logRun, groups []string) {
	c := &run.Context
	text := shorten(groups[1])
	// The caveats are facts of the context, from which they are printed again.
	if strings.HasPrefix(text, "ranks share a GPU, so") {
		c.SharedGPU = true
	}
	text = reworded.Replace(text)
	if fault, ok := strings.CutPrefix(text, "a fault is injected deliberately (--inject "); ok {
		c.Injected = strings.TrimRight(fault, ").")
	}
	notes := run.latestNotes()
	if len(*notes) < maxComments && !slices.Contains(describe.Caveats(*c), strings.TrimSuffix(text, ".")) {
		*notes = append(*notes, text)
		t.continued = &(*notes)[len(*notes)-1]
	}
}

// readBeside adds to the last row. It is given the placement, and then four times in microseconds.
func readBeside(_ *textReader, run *logRun, groups []string) {
	if len(run.Rows) == 0 {
		return
	}
	us := func(group int) float64 {
		x, _ := parseNumber(groups[group])
		return x
	}
	for placement, measured := range run.Rows[len(run.Rows)-1].Placements {
		if strings.ReplaceAll(placement, "-", " ") == groups[1] {
			measured.Beside = &results.Beside{AloneUs: us(2), LoadAloneUs: us(3), LoadUs: us(4), BothUs: us(5)}
		}
	}
}

// continueMessage takes an indented line that follows a note or a failure, and reports whether the line was one.
// The lines above the table are indented too, and end the message.
func (t *textReader) continueMessage(line string) bool {
	_, text, indented := strings.Cut(line, "#   ")
	if t.continued == nil || !indented || strings.Contains(text, "in-place") || strings.Contains(text, "algbw") {
		t.continued = nil
		return false
	}
	if len(*t.continued) <= longestComment {
		*t.continued = shorten(*t.continued + "\n" + strings.TrimRight(text, " "))
	}
	return true
}
