package cli

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
)

// writeRecordings writes the recordings of a job whose rings have wrapped many times. Its ranks make three all-reduces
// in groups of eight for each one of all. With queued over 0 the last rank then stops, and the others call that many
// more. Of each ring, only what explain reads is on the disk.
func writeRecordings(b *testing.B, ranks, queued int) string {
	const earlier, every, tail = 1_000_000, 10 * time.Millisecond, 8
	folder, random := b.TempDir(), rand.New(rand.NewPCG(1, 35))
	finished := trace.LatestOps(ranks) + tail
	for rank := range ranks {
		all := &recording.Comm{Hash: 1 << 60, Rank: rank, Size: ranks, Nodes: ranks / 8, Created: 1, Collectives: earlier / 4}
		eight := &recording.Comm{Hash: uint64(rank/8+1) << 32, Rank: rank % 8, Size: 8, Nodes: 1, Created: 2, Collectives: earlier}
		r := &recording.Recording{Comms: []*recording.Comm{all, eight}, Lost: recording.Lost{Operations: earlier}}
		r.Process = recording.Process{Host: fmt.Sprint("node", rank/8), PID: rank, LauncherRank: rank, Exited: queued == 0}
		r.Started, r.Alive = time.Unix(1_800_000_000, 0), every*time.Duration(earlier+finished)+time.Minute
		for i := range finished + queued {
			if i == finished && rank == ranks-1 {
				break
			}
			comm := []*recording.Comm{all, eight, eight, eight}[i%4]
			op := recording.Op{
				Comm: comm, Verb: "all_reduce", Type: "float", Count: 1024 << (i % 8), Peer: recording.Unknown,
				Seq: comm.Collectives, Group: int64(i), Kernel: comm.Collectives + 1, Stage: recording.Launched,
			}
			comm.Collectives++
			op.At[recording.Called] = every * time.Duration(earlier+min(i, finished))
			if i <= finished {
				op.Stage = recording.Running
			}
			if i < finished {
				op.Stage, op.GPUStart = recording.Done, int64(op.At[recording.Called])
				op.GPUTime = time.Millisecond + time.Duration(random.IntN(50_000))
				op.At[recording.Done] = op.At[recording.Called] + op.GPUTime
			}
			r.Ops = append(r.Ops, op)
		}
		if err := recordingtest.SaveTail(folder, r); err != nil {
			b.Fatal(err)
		}
	}
	return folder
}

// BenchmarkManyRecordings gives explain's times and peak memory on 16,384 ranks, and its CPU time for each over that for
// each of 4,096.
func BenchmarkManyRecordings(b *testing.B) {
	const few, many = 4096, 16384
	for name, queued := range map[string]int{"healthy": 0, "hung": 1, "hung-with-1000-queued": 1000} {
		b.Run(name, func(b *testing.B) {
			seconds := map[int]float64{}
			for _, ranks := range []int{few, many} {
				want := fmt.Sprintf("rank %d has not called", ranks-1)
				if queued == 0 {
					want = "no failure found"
				}
				folder := writeRecordings(b, ranks, queued)
				cmd, start := exec.Command("ncclbench", "explain", folder), time.Now()
				if said, err := cmd.Output(); !bytes.HasPrefix(said, []byte(want)) {
					b.Fatalf("%v: %.500s", err, said)
				}
				seconds[ranks] = (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
				b.ReportMetric(time.Since(start).Seconds(), "s")
				b.ReportMetric(float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024, "peak-MiB")
				if err := os.RemoveAll(folder); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(seconds[many], "cpu-s")
			b.ReportMetric(seconds[many]/many/(seconds[few]/few), "x-time/rank")
		})
	}
}
