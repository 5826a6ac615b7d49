package experiment

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"ncclbench/results"
)

func TestStoppedExperimentKeepsItsRunsApart(t *testing.T) {
	for name, c := range map[string]struct {
		measured bool // in the run that is stopped
		want     []string
	}{
		"in a run":      {true, []string{"a/round-01.jsonl", "b/round-01.jsonl", "stopped-b-round-02.jsonl"}},
		"in its set-up": {false, []string{"a/round-01.jsonl", "b/round-01.jsonl"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			f := runFolder{}
			if err := f.create("runs", []Variant{{Name: "a"}, {Name: "b"}}); err != nil {
				t.Fatal(err)
			}
			for i, variant := range []string{"a", "b", "b"} {
				file, err := f.beginRun(variant, i/2)
				if err == nil && (i < 2 || c.measured) {
					err = file.Begin(&results.Run{})
				}
				if err != nil {
					t.Fatal(err)
				}
				if i < 2 {
					f.endRun()
				}
			}
			news := strings.Join(f.abandon(), "\n")
			// The work goes on for a moment after a signal.
			if _, err := f.beginRun("a", 1); err == nil {
				t.Error("a run began after the end")
			}
			files, _ := fs.Glob(os.DirFS("runs"), "*/*")
			aside, _ := fs.Glob(os.DirFS("runs"), "*.jsonl")
			if files = append(files, aside...); !slices.Equal(files, c.want) {
				t.Errorf("the files are %q, not %q", files, c.want)
			}
			if !strings.Contains(news, "ncclbench compare runs/a runs/b") || strings.Contains(news, "runs/stopped-b") != c.measured {
				t.Errorf("it says:\n%s", news)
			}
		})
	}
}

func TestExperimentsThatStartTogetherGetAFolderEach(t *testing.T) {
	t.Chdir(t.TempDir())
	folders := make([]runFolder, 5)
	for i := range folders {
		if err := folders[i].create("", []Variant{{Name: "a"}}); err != nil {
			t.Fatal(err)
		}
	}
	// One that ends before its first run takes only its own folder away.
	folders[0].abandon()
	made, _ := fs.Glob(os.DirFS("."), "ab-*/a")
	if len(made) != len(folders)-1 {
		t.Errorf("%d experiments are left, with the folders %q", len(folders)-1, made)
	}
}
