package diagnosis_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/recording/recordingtest"
)

// The communicators of a recordedJob. Each rank is in one pair, with its neighbour.
const (
	world = iota
	pair
)

// A recordedJob makes up the recordings of a job with a process for each rank. All its times are on one clock until
// files gives each process its own.
type recordedJob struct {
	random *rand.Rand
	ranks  []*recording.Recording
	now    time.Duration
	// blind is given to the operations from now on.
	blind recording.Blindness
}

// newRecordedJob starts a job with some healthy steps. Its hosts' calendars are wrong by up to an hour.
func newRecordedJob(random *rand.Rand, size, steps int) *recordedJob {
	j := &recordedJob{random: random, now: 10 * time.Second}
	hash := 1<<63 | random.Uint64()
	for rank := range size {
		r := &recording.Recording{Process: recording.Process{
			Host: fmt.Sprint("node", rank/2), PID: 100 + rank, LauncherRank: rank,
			Started: time.Unix(1_800_000_000+random.Int64N(3600), 0),
		}}
		r.Comms = []*recording.Comm{
			{Hash: hash, Rank: rank, Size: size, Created: j.now},
			{Hash: hash ^ uint64(1+rank/2)<<32, Rank: rank % 2, Size: 2, Created: j.now},
		}
		j.ranks = append(j.ranks, r)
	}
	j.steps(steps)
	return j
}

func (j *recordedJob) all() []int { return j.allBut() }

func (j *recordedJob) allBut(excepted ...int) []int {
	var ranks []int
	for rank := range j.ranks {
		if !slices.Contains(excepted, rank) {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// steps adds healthy steps of a tenth of a second.
func (j *recordedJob) steps(count int) {
	for range count {
		j.now += 100 * time.Millisecond
		j.call(pair, "all_gather", recording.Done, j.all()...)
		j.call(world, "all_reduce", recording.Done, j.all()...)
	}
}

// call has some ranks call a collective, which gets as far as a stage. It returns the last rank's operation.
func (j *recordedJob) call(comm int, verb string, stage recording.Stage, ranks ...int) (last *recording.Op) {
	j.now += 2 * time.Millisecond
	for _, rank := range ranks {
		last = j.add(rank, comm, verb, stage)
		last.Seq = last.Comm.Collectives
		last.Comm.Collectives++
	}
	return last
}

// transfer has a rank send to a peer in the world, or receive from it.
func (j *recordedJob) transfer(rank int, verb string, peer int, stage recording.Stage) *recording.Op {
	op := j.add(rank, world, verb, stage)
	op.Comm.Transfers++
	if stage >= recording.Launched {
		link := j.link(rank, peer, verb == "send")
		op.Peer, op.Seq = peer, link.Calls
		link.Calls++
	}
	return op
}

// link gives a rank's link with a peer in the world.
func (j *recordedJob) link(rank, peer int, send bool) *recording.Link {
	comm := j.ranks[rank].Comms[world]
	at := slices.IndexFunc(comm.Links, func(l recording.Link) bool { return l.Peer == peer && l.Send == send })
	if at < 0 {
		at, comm.Links = len(comm.Links), append(comm.Links, recording.Link{Peer: peer, Send: send})
	}
	return &comm.Links[at]
}

// capture has all ranks capture a graph of one all-reduce.
func (j *recordedJob) capture() {
	for _, rank := range j.all() {
		j.call(world, "all_reduce", recording.Launched, rank).Captured = true
		j.ranks[rank].Comms[world].Captures++
	}
}

// replay has some ranks replay that graph.
func (j *recordedJob) replay(stage recording.Stage, ranks ...int) {
	j.now += 2 * time.Millisecond
	for _, rank := range ranks {
		op := j.add(rank, world, "all_reduce", stage)
		op.Comm.Replayed++
		op.Seq, op.Replay = op.Comm.Collectives-1, op.Comm.Replayed
	}
}

// blindFrom ends the following of operations on the GPU.
func (j *recordedJob) blindFrom(cause recording.Blindness) {
	j.blind = cause
	for _, r := range j.ranks {
		for _, comm := range r.Comms {
			comm.Blind = cause
		}
	}
}

// add appends an operation. One that finishes does so a millisecond from now, and began a little before now.
func (j *recordedJob) add(rank, comm int, verb string, stage recording.Stage) *recording.Op {
	r := j.ranks[rank]
	if j.blind != recording.Followed {
		stage = min(stage, recording.Launched)
	}
	op := recording.Op{
		Comm: r.Comms[comm], Verb: verb, Type: "float", Count: 1024, Peer: recording.Unknown, Seq: recording.Unknown,
		Group: int64(len(r.Ops)), Kernel: int64(1 + len(r.Ops)), Stage: stage, Blind: j.blind,
	}
	start := j.now - time.Duration(j.random.Int64N(int64(time.Millisecond)))
	for passed := range stage + 1 {
		op.At[passed] = start
	}
	if stage == recording.Done {
		op.At[stage] = j.now + time.Millisecond
		op.GPUStart, op.GPUTime = int64(start), op.At[stage]-start
	}
	r.Ops = append(r.Ops, op)
	return &r.Ops[len(r.Ops)-1]
}

// stop ends the recordings of some ranks after a time, as a kill does, or a reading while they run.
func (j *recordedJob) stop(after time.Duration, ranks ...int) {
	for _, rank := range ranks {
		j.ranks[rank].Alive = j.now + after
	}
}

// exit has some ranks exit after a time.
func (j *recordedJob) exit(after time.Duration, code int, ranks ...int) {
	j.stop(after, ranks...)
	for _, rank := range ranks {
		j.ranks[rank].Exited, j.ranks[rank].ExitCode = true, code
	}
}

// abort has some ranks abort the world after a time, which ends the kernel that they are in.
func (j *recordedJob) abort(after time.Duration, ranks ...int) {
	j.stop(after+time.Second, ranks...)
	for _, rank := range ranks {
		r := j.ranks[rank]
		last := &r.Ops[len(r.Ops)-1]
		last.Stage, last.At[recording.Done] = recording.Done, j.now+after
		r.Comms[world].Closed = j.now + after + time.Millisecond
	}
}

// asOf gives a rank's recording as it was at an earlier time.
func (j *recordedJob) asOf(rank int, moment time.Duration) {
	r := j.ranks[rank]
	r.Alive, r.Exited = moment, false
	for len(r.Ops) > 0 && r.Ops[len(r.Ops)-1].At[recording.Called] > moment {
		r.Ops[len(r.Ops)-1].Comm.Collectives--
		r.Ops = r.Ops[:len(r.Ops)-1]
	}
	if last := &r.Ops[len(r.Ops)-1]; last.At[recording.Done] > moment {
		last.Stage, last.At[recording.Done] = recording.Running, 0
	}
}

func (j *recordedJob) pathOf(folder string, rank int) string {
	r := j.ranks[rank]
	return fmt.Sprintf("%s/%s-%d-%x%s", folder, r.Host, r.PID, r.Started.Unix(), recording.Extension)
}

// files gives the recordings. One that has not been stopped goes on for a minute.
func (j *recordedJob) files(path string) folder {
	f := folder{}
	for rank, r := range j.ranks {
		if r.Alive == 0 {
			j.stop(time.Minute, rank)
		}
		f[j.pathOf(path, rank)] = recordingtest.Encode(onOwnClock(r, time.Duration(rank*7%10)*time.Second))
	}
	return f
}

// onOwnClock copies a recording, with the times of a process that started so much later.
func onOwnClock(r *recording.Recording, later time.Duration) *recording.Recording {
	shift := func(times ...*time.Duration) {
		for _, at := range times {
			if *at != 0 {
				*at -= later
			}
		}
	}
	own := &recording.Recording{Process: r.Process, Ops: slices.Clone(r.Ops), Lost: r.Lost}
	shift(&own.Alive)
	for _, comm := range r.Comms {
		copied := new(*comm)
		shift(&copied.Created, &copied.Closed)
		own.Comms = append(own.Comms, copied)
	}
	for i := range own.Ops {
		op := &own.Ops[i]
		op.Comm = own.Comms[slices.Index(r.Comms, op.Comm)]
		for stage := range op.At {
			shift(&op.At[stage])
		}
	}
	return own
}
