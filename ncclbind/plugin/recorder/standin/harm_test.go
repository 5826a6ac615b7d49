package standin

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbench/ncclbind/stubs"
	"ncclbench/results/trace/recording"
)

var kills = flag.Int("kills", 24, "how many times TestRandomKills kills the job")

func TestTheJobRunsOnUnrecorded(t *testing.T) {
	t.Parallel()
	for words, want := range map[string]string{
		"interface=1":                               "needs NCCL 2.27 or later",
		"interface=3":                               "needs NCCL 2.27 or later",
		recording.FolderVariable + "=":              "NCCLBENCH_RECORD_DIR must name a folder",
		recording.LevelVariable + "=all":            "must be calls, kernels or replays",
		recording.OperationsVariable + "=1e9":       "must be from 64 to 131072",
		recording.PrefixVariable + "=../":           "NCCLBENCH_RECORD_PREFIX may have",
		recording.FolderVariable + "=job_test.go/x": "cannot write in job_test.go/x: Not a directory",
	} {
		// What is true of one process is said by each, and what is true of all by the first.
		if strings.HasPrefix(want, "cannot") {
			words += " threads=1"
		}
		job := play(t, "comms=2 "+words)
		if job.failed || len(job.ranks) > 0 || strings.Count(job.said, "\n") != 1 || !strings.Contains(job.said, want) {
			t.Errorf("%s: the job left %+v", words, job)
		}
	}
}

// A limit on files' sizes fails as a full disk does, and also sends a signal that would end the job.
func TestAFullDiskLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	cmd := command(built, folder, "threads=1")
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 100 && exec "$@"`, "sh"}, cmd.Args...)
	said, err := cmd.CombinedOutput()
	left, _ := os.ReadDir(folder)
	saysWhy := strings.Count(string(said), "\n") == 1 && strings.Contains(string(said), "too large")
	if err != nil || len(left) > 0 || !saysWhy {
		t.Errorf("the job ended with %v, said %q and left %v", err, said, left)
	}
}

// A lock, an allocation, a system call and thread-local storage each need a function of the C library.
func TestCallbacksCallNothingThatCouldWait(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("nm"); err != nil {
		t.Skip("it needs nm")
	}
	harmless := []string{"strcmp", "memset", "memcpy", "clock_gettime", "pthread_self", "pthread_getcpuclockid"}
	// These are for init and finalize, which plugin.c also has.
	harmless = append(harmless, "nb_recorder", "nb_open_comm", "nb_close_comm", "nb_say", "nb_speaks_for_job")
	object := filepath.Join(t.TempDir(), "callbacks.o")
	args := []string{"-r", "-nostdlib", "-fPIC", "-fno-stack-protector", "-o", object}
	for _, name := range []string{"plugin", "calls", "kernels", "network", "ring"} {
		args = append(args, "../src/"+name+".c")
	}
	if said, err := stubs.Compile(args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	listed, err := exec.Command("nm", "-u", "-P", object).Output()
	if err != nil || !strings.Contains(string(listed), "clock_gettime") {
		t.Fatalf("nm listed %q: %v", listed, err)
	}
	for line := range strings.Lines(string(listed)) {
		name := strings.Fields(line)[0]
		ofCompiler := name == "_GLOBAL_OFFSET_TABLE_" || strings.HasPrefix(name, "__aarch64_")
		if !slices.Contains(harmless, name) && !ofCompiler {
			t.Errorf("the callbacks use %s", name)
		}
	}
}

func TestSanitizersFindNothing(t *testing.T) {
	t.Parallel()
	for _, sanitizer := range []string{"address,undefined", "thread"} {
		t.Run(sanitizer, func(t *testing.T) {
			t.Parallel()
			build := t.TempDir()
			if err := Build(build, "-fsanitize="+sanitizer); err != nil {
				t.Skip("the compiler lacks this sanitizer: ", err)
			}
			if job := playBuild(t, build, "ranks=1 NCCL_PROFILER_PLUGIN=none"); job.failed {
				t.Skip("this sanitizer does not run here: ", job.said)
			}
			for version := 4; version <= 7; version++ {
				for _, words := range []string{
					"threads=1 ranks=3 comms=2 ops=100 ahead=8 network=1 relay=1 transfers=1 nested=1 broadcast=80 hidden=20 " +
						copied,
					"ranks=2 ops=100 ahead=8 network=1 nonblocking=1 graph=40 plain=90 " + replays,
				} {
					words += fmt.Sprintf(" interface=%d every=500 %s=64 TSAN_OPTIONS=atexit_sleep_ms=0", version,
						recording.OperationsVariable)
					if job := playBuild(t, build, words); job.failed || len(job.ranks) == 0 || strings.Contains(job.said, "==") ||
						strings.Contains(job.said, "runtime error") {
						t.Errorf("%s:\n%s", words, job.said)
					}
				}
			}
		})
	}
}

// TestRandomKills kills a busy job at random moments. Whatever its file then holds must be true, and a mapped file must
// hold all that the job had finished.
func TestRandomKills(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(35, 1))
	var checked, unfinished int
	for kill := range *kills {
		folder := t.TempDir()
		meeting := filepath.Join(folder, "meeting")
		words := fmt.Sprintf("ranks=1 rank=0 ops=-1 ahead=%d interface=%d %s=%d meet=%s",
			random.IntN(64), 4+kill%4, recording.OperationsVariable, 1024<<random.IntN(2), meeting)
		// This job never waits, so that most kills find it within the plugin.
		if kill/4%2 == 0 {
			words += " fault=absent culprit=0 at=0 meanwhile=1000000000"
		}
		if kill%3 == 0 {
			words += " " + copied
		}
		cmd := command(built, folder, words)
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Duration(random.Int64N(int64(90 * time.Millisecond))))
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		// The meeting begins with the count of operations that have ended.
		counts, _ := os.ReadFile(meeting)
		ended := int64(binary.LittleEndian.Uint64(append(counts, make([]byte, 8)...)))
		ranks := readAll(t, folder)
		if ended > 0 && len(ranks) != 1 {
			t.Fatalf("%s: %d operations left %d files", words, ended, len(ranks))
		}
		for _, r := range ranks {
			if wrong := untrue(r, ended); wrong != "" {
				t.Fatalf("%s: after %d operations, %s", words, ended, wrong)
			}
			checked += len(r.Ops)
			unfinished += len(slices.DeleteFunc(r.Ops, func(op recording.Op) bool { return !op.Open() }))
		}
		if err := os.RemoveAll(folder); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d kills left %d operations, of which %d were unfinished", *kills, checked, unfinished)
	if checked == 0 {
		t.Skip("this machine was too slow for the job to begin before any kill")
	}
}

// untrue says what is wrong with the recording of a job that was killed after some operations had ended, or is empty.
func untrue(r *recording.Recording, ended int64) string {
	if r.Exited || r.Lost.Damaged > 0 && !r.Copied {
		return fmt.Sprintf("the process is %+v, and lost %+v", r.Process, r.Lost)
	}
	for _, op := range r.Ops {
		want := healthyOp(op.Comm, op.Seq)
		want.Stage = op.Stage
		if op.Kernel == 0 && op.Stage <= recording.Launched {
			want.Kernel, want.Algorithm, want.Protocol, want.Channels, want.InPlace = 0, "", "", 0, false
		}
		// The operation after those that have ended may have ended too, before the job could count it.
		tooFar := op.Seq > ended && op.Stage >= recording.Running
		behind := op.Seq < ended && op.Stage != recording.Done && !r.Copied
		if op.Blind != recording.Damage && (withoutTimes(op) != want || tooFar || behind) {
			return fmt.Sprintf("an operation is %+v", op)
		}
	}
	if ended == 0 || r.Copied {
		return ""
	}
	c := lastOp(r).Comm
	if c.Finished < ended || c.Finished > ended+1 || lastOp(r).Seq+1 != c.Collectives {
		return fmt.Sprintf("the communicator is %+v", c)
	}
	// The slot of the operation that was being written may be counted too.
	if more := r.Lost.Operations + int64(len(r.Ops)) - c.Collectives; more < 0 || more > 1 {
		return fmt.Sprintf("it has %d operations, and lost %+v", len(r.Ops), r.Lost)
	}
	return ""
}
