package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// lost lists the values of saved that shown lacks or has changed. Members that shown adds are allowed.
func lost(path string, saved, shown any) (missing []string) {
	switch saved := saved.(type) {
	case map[string]any:
		members, _ := shown.(map[string]any)
		for name, value := range saved {
			missing = append(missing, lost(path+"."+name, value, members[name])...)
		}
	case []any:
		items, _ := shown.([]any)
		if len(items) != len(saved) {
			return []string{fmt.Sprintf("%s has %d items, not %d", path, len(items), len(saved))}
		}
		for i := range saved {
			missing = append(missing, lost(fmt.Sprintf("%s[%d]", path, i), saved[i], items[i])...)
		}
	default:
		if saved != shown {
			missing = append(missing, fmt.Sprintf("%s is %v, not %v", path, shown, saved))
		}
	}
	return missing
}

// savedRuns reads a saved file without the project's own reader, into the shape that "show --format json" has.
func savedRuns(t *testing.T, file string) (runs []any) {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var run map[string]any
	for line := range bytes.Lines(text) {
		var record struct{ Run, Row, End map[string]any }
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		switch {
		case record.Run != nil:
			run = record.Run
			run["rows"] = []any{}
			runs = append(runs, run)
		case record.Row != nil:
			run["rows"] = append(run["rows"].([]any), record.Row)
		default:
			run["end"] = record.End
		}
	}
	return runs
}

func TestFilesOfEveryReleaseOpenWhole(t *testing.T) {
	for name, kind := range map[string]any{
		"1.0.0-sweep": nil, "1.0.0-pairs": "pairs",
		"1.1.0-sweep": nil, "1.1.0-wrong": nil, "1.1.0-pairs": "pairs", "1.1.0-burn": "burn",
		"1.1.0-comms": "comms", "1.1.0-replay": "replay", "1.1.0-search": "search",
	} {
		file := filepath.Join("testdata", "released", name+".jsonl")
		printed, err := exec.Command("ncclbench", "show", file, "--format", "json").Output()
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var shown struct{ Runs []any }
		if err := json.Unmarshal(printed, &shown); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, difference := range lost(name, savedRuns(t, file), shown.Runs) {
			t.Error(difference)
		}
		if got := shown.Runs[0].(map[string]any)["kind"]; got != kind {
			t.Errorf("%s is of the kind %v, want %v", name, got, kind)
		}
	}
}

// The recording is of three ranks of PyTorch on NCCL 2.28.9, of which rank 1 never made its fifth call.
func TestRecordingsOfEveryReleaseOpenWhole(t *testing.T) {
	file := filepath.Join("testdata", "released", "1.2.0-recording.tar.gz")
	explain := exec.Command("ncclbench", "explain", file, "--format", "json")
	printed, _ := explain.Output() // a finding exits with 1
	var got struct {
		Answer    string
		Culprits  []int `json:"culprit_ranks"`
		NotJudged []any `json:"not_judged"`
		Warnings  []string
	}
	if err := json.Unmarshal(printed, &got); err != nil || explain.ProcessState.ExitCode() != 1 {
		t.Fatalf("it ended with %v, and printed %q: %v", explain.ProcessState, printed, err)
	}
	const want = "rank 1 has not called all_reduce #5 of communicator 1146187c: ranks 0, 2 have waited 5.3 s"
	// A file or a record that could not be read would leave a warning or an open question.
	if got.Answer != want || !slices.Equal(got.Culprits, []int{1}) || len(got.Warnings)+len(got.NotJudged) > 0 {
		t.Errorf("the answer is %+v", got)
	}
}
