package standin

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ncclbench/results/trace/recording"
)

// built is the folder with the job and the plugin.
var built string

func TestMain(m *testing.M) {
	// The jobs mostly sleep. The command line can still change this.
	_ = flag.Set("test.parallel", "6")
	folder, err := os.MkdirTemp("", "standin-")
	if err == nil {
		built = folder
		err = Build(folder, "-O1") // the optimiser may reorder the stores that a kill interrupts
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, err)
	}
	_ = os.RemoveAll(folder)
	os.Exit(code)
}

// command prepares the job of a build, to be recorded in a folder. Of the words, those in capitals go into its
// environment, and the others are its arguments. The ring is small unless they say otherwise.
func command(build, folder, words string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(build, Job))
	cmd.Env = []string{
		"NCCL_PROFILER_PLUGIN=" + filepath.Join(build, Plugin),
		recording.FolderVariable + "=" + folder, recording.OperationsVariable + "=256",
	}
	for _, word := range strings.Fields(words) {
		if word[0] < 'a' {
			cmd.Env = append(cmd.Env, word)
		} else {
			cmd.Args = append(cmd.Args, word)
		}
	}
	return cmd
}

// An outcome is what a job left.
type outcome struct {
	// ranks has the recordings, by the launcher's rank.
	ranks  []*recording.Recording
	said   string
	failed bool
}

func play(t *testing.T, words string) outcome {
	t.Helper()
	return playBuild(t, built, words)
}

func playBuild(t *testing.T, build, words string) outcome {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "new", "job")
	said, err := command(build, folder, words).CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return outcome{readAll(t, folder), string(said), err != nil}
}

func readAll(t *testing.T, folder string) (ranks []*recording.Recording) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(folder, "*"+recording.Extension))
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		r, err := recording.Read(file, recording.All)
		if err := errors.Join(err, file.Close()); err != nil {
			t.Fatal(err)
		}
		ranks = append(ranks, r)
	}
	slices.SortFunc(ranks, func(a, b *recording.Recording) int { return cmp.Compare(a.LauncherRank, b.LauncherRank) })
	return ranks
}

func lastOp(r *recording.Recording) recording.Op { return r.Ops[len(r.Ops)-1] }

const (
	copied  = recording.CopyVariable + "=1"
	calls   = recording.LevelVariable + "=calls"
	replays = recording.LevelVariable + "=replays"
)
