package live

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
)

// A job is a watch whose processes are made up, with one communicator.
type job struct {
	Watch
	ranks int
	now   time.Duration
}

func newJob(ranks int) *job {
	return &job{Watch: Watch{processes: map[string]*Process{}}, ranks: ranks}
}

// look lets half a second pass, and has each rank's state changed by edit. It returns the view as text.
func (j *job) look(edit func(rank int, r *recording.Recording, comm *recording.Comm)) string {
	j.now += time.Second / 2
	for rank := range j.ranks {
		comm := &recording.Comm{Hash: 7, Rank: rank, Size: j.ranks, Collectives: int64(100 * j.now.Seconds())}
		r := &recording.Recording{Comms: []*recording.Comm{comm}}
		r.Host, r.LauncherRank, r.Alive = fmt.Sprint("node", rank/2), 10+rank, j.now
		edit(rank, r, comm)
		path := fmt.Sprint(rank)
		if j.processes[path] == nil {
			j.processes[path] = &Process{Path: path}
		}
		j.processes[path].update(r, time.Unix(1, 0).Add(j.now))
	}
	return strings.Join(j.view().Lines(), "\n")
}

// inRing has a member stand still after so many batches of a send to the next rank and a receive from the one before.
func inRing(comm *recording.Comm, batches int64) {
	comm.Collectives, comm.Finished, comm.Transfers = 50, 50, 2*batches
	comm.LastCall, comm.Progress, comm.MayStillRun = 1, 2, true
	comm.Links = []recording.Link{
		{Peer: (comm.Rank + 1) % comm.Size, Send: true, Calls: batches},
		{Peer: (comm.Rank + comm.Size - 1) % comm.Size, Calls: batches},
	}
}

func TestTheViewGivesThePaceAndWhoIsBehind(t *testing.T) {
	open := &recording.Op{Verb: "all_reduce", Seq: 50}
	for name, c := range map[string]struct {
		edit func(rank int, r *recording.Recording, comm *recording.Comm)
		want string
	}{
		"healthy": {func(int, *recording.Recording, *recording.Comm) {}, "4 processes running, in 1 group ranks 10-13 600 ops 100/s"},
		"one has not called": {func(rank int, r *recording.Recording, comm *recording.Comm) {
			comm.Collectives = 50
			if rank != 2 {
				comm.Collectives, comm.Oldest, comm.Waited = 51, open, r.Alive
			}
		}, "51 ops 0/s waiting for 6s; behind: rank 12 on node1"},
		"the others' kernels only seem to have ended": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			comm.Collectives = 50
			if rank != 2 {
				comm.Collectives, comm.Finished, comm.MayStillRun = 51, 51, true
				comm.LastCall = 1
			}
		}, "51 ops 0/s waiting for 5s; behind: rank 12 on node1"},
		"NCCL shows no kernel of the others": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			comm.Collectives, comm.Finished, comm.LastCall, comm.Progress = 51, 50, 1, 2
			if rank == 2 {
				comm.Collectives = 50
			}
		}, "51 ops 0/s waiting for 5s; behind: rank 12 on node1"},
		"only calls are followed": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			comm.Collectives, comm.LastCall, comm.Blind = 51, 1, recording.LevelCalls
			if rank == 2 {
				comm.Collectives = 50
			}
		}, "51 ops 0/s waiting for 5s; behind: rank 12 on node1"},
		"one has not called its send and receive": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			inRing(comm, 5)
			if rank == 2 {
				inRing(comm, 4)
			}
		}, "60 ops 0/s waiting for 5s; behind: rank 12 on node1"},
		"one is seen to wait in a receive": {func(rank int, r *recording.Recording, comm *recording.Comm) {
			comm.Collectives = 50
			if rank == 0 {
				comm.Oldest, comm.Waited = &recording.Op{Verb: "recv", Peer: 3}, r.Alive
				comm.Links = []recording.Link{{Peer: 3, Calls: 1}}
			}
		}, "50 ops 0/s waiting for 6s; behind: rank 13 on node1"},
		"idle after sends and receives": {func(_ int, _ *recording.Recording, comm *recording.Comm) {
			inRing(comm, 5)
		}, "60 ops 0/s"},
		"all have called, some further than others": {func(rank int, r *recording.Recording, comm *recording.Comm) {
			comm.Collectives, comm.Oldest, comm.Waited = int64(51+rank), open, r.Alive
		}, "54 ops 0/s waiting for 6s"},
		"one is late in every step": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			if rank != 1 {
				comm.Oldest = open
			}
		}, "100/s behind: rank 11 on node0"},
		"one is not followed on its GPU": {func(rank int, _ *recording.Recording, comm *recording.Comm) {
			comm.Oldest = open
			if rank == 1 {
				comm.Oldest, comm.Blind, comm.Captures = nil, recording.AfterCapture, 1
			}
		}, "100/s graphs are not counted"},
		"one is dead": {func(rank int, r *recording.Recording, _ *recording.Comm) {
			if rank == 3 {
				r.Alive = time.Second / 2
			}
		}, "100/s ended or frozen: rank 13 on node1"},
		"no launcher, and ranks without a file": {func(_ int, r *recording.Recording, comm *recording.Comm) {
			r.LauncherRank, comm.Size = recording.Unknown, 6
		}, "ranks 0-3 600 ops 100/s no file of 2 more ranks"},
	} {
		j := newJob(4)
		var got string
		for range 12 {
			got = strings.Join(strings.Fields(j.look(c.edit)), " ")
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want it to end in %q", name, got, c.want)
		}
	}
}

func TestLawAHealthyJobIsSeldomSaidToHaveARankBehind(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const looks = 2000
	for _, ranks := range []int{2, 8} {
		for _, shareInside := range []float64{0.1, 0.3, 0.5, 0.7, 0.9} {
			j, named := newJob(ranks), 0
			for range looks {
				view := j.look(func(_ int, _ *recording.Recording, comm *recording.Comm) {
					if random.Float64() < shareInside {
						comm.Oldest = &recording.Op{}
					}
				})
				named += strings.Count(view, "behind")
			}
			if named > looks/100 {
				t.Errorf("%d ranks, inside for a share of %g: a rank is behind in %d of %d looks", ranks, shareInside, named, looks)
			}
		}
	}
}

func TestAJobHasEndedWhenItsHeartbeatsHave(t *testing.T) {
	j := newJob(2)
	if j.view().HasEnded() {
		t.Error("a job with no files has ended")
	}
	killed := func(_ int, r *recording.Recording, _ *recording.Comm) { r.Alive = time.Minute }
	for j.look(killed); !j.view().HasEnded() && j.now < time.Minute; j.look(killed) {
		if j.processes["0"].IsRunning() {
			t.Fatal("a process with no heartbeat is running")
		}
	}
	if j.now < longSilence || j.now > longSilence+time.Second {
		t.Errorf("it ended after %v", j.now)
	}
}

// BenchmarkLook reads the files of a large job once.
func BenchmarkLook(b *testing.B) {
	const ranks = 16384
	watch := Watch{Folders: []string{b.TempDir()}}
	for rank := range ranks {
		r := &recording.Recording{Comms: []*recording.Comm{
			{Hash: 1, Rank: rank, Size: ranks}, {Hash: uint64(2 + rank/8), Rank: rank % 8, Size: 8},
		}}
		r.Host, r.PID, r.LauncherRank = fmt.Sprint("node", rank/8), rank, rank
		if _, err := recordingtest.Save(watch.Folders[0], r); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		if view := watch.Look(); view.Processes != ranks {
			b.Fatalf("%d processes", view.Processes)
		}
	}
}
