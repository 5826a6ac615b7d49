package trace

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
)

// Recorded is what a recording tells of a rank beyond its operations. Its times are by the process's own clock, as in
// package recording.
type Recorded struct {
	recording.Process
	Lost recording.Lost
	// ReadAt is when the file was read, by the reader's clock. The files of a running job are of different moments.
	ReadAt time.Time
	// Comms has the rank's communicators in the order of their creation.
	Comms []*Membership
	// Progress is when the rank last got further: something began or ended on its GPU or its network, or it made a
	// call that is not followed there. What an abort ended does not count.
	Progress time.Duration
	// MayStillRun has, in order, the indices in Rank.Ops of the operations that show as Completed, but of which NCCL may
	// have reported the end too soon. They are still running if a peer has not begun its part.
	MayStillRun []int

	byGroup map[*Group]*Membership
}

// A Membership is one rank's part in a communicator.
type Membership struct {
	*recording.Comm
	// Group has the communicator's calls. Replays has the collectives that its graphs replay, which are counted apart,
	// since a program's calls run ahead of its replays by an amount that differs between ranks.
	Group, Replays *Group
}

// In gives the rank's part in the communicator of a group, or nil.
func (r *Recorded) In(group *Group) *Membership { return r.byGroup[group] }

// TimeOf gives Op.Time by the process's own clock.
func (r *Recorded) TimeOf(op Op) time.Duration { return time.Duration(op.Time - r.Started.UnixNano()) }

// HidesReplays reports whether the rank has CUDA graphs whose replays are not followed.
func (r *Recorded) HidesReplays() bool {
	return slices.ContainsFunc(r.Comms, (*Membership).HidesReplays)
}

// Called counts the collectives that the rank has called in one of its two groups, and so is the last Op.Seq.
func (m *Membership) Called(group *Group) int64 {
	if group.ReplayOf != nil {
		return m.Replayed
	}
	return m.Collectives
}

// LinkWith gives what the rank has sent to a peer, or received from it. The peer is a rank within the communicator.
func (m *Membership) LinkWith(peer int, send bool) recording.Link {
	byPeer := func(l recording.Link, peer int) int { return cmp.Compare(l.Peer, peer) }
	first, _ := slices.BinarySearchFunc(m.Links, peer, byPeer)
	for _, link := range m.Links[first:min(first+2, len(m.Links))] {
		if link.Peer == peer && link.Send == send {
			return link
		}
	}
	return recording.Link{Peer: peer, Send: send}
}

// LatestOps says how many operations to read from each of a job's recordings. All of them together are bounded, so
// that a job of many thousand ranks is judged in seconds. A hang shows in the last few.
func LatestOps(recordings int) int {
	const inAll, fewest = 1 << 22, 64
	return min(max(inAll/max(recordings, 1), fewest), recording.All)
}

// ParseRecording reads about the latest operations of a recording. If from can seek, the rest is not read.
// Several files may be parsed at once.
func ParseRecording(path string, from io.Reader, latest int) (*File, error) {
	readAt := time.Now()
	read, err := recording.Read(from, latest)
	if err != nil {
		return nil, err
	}
	file := &File{kind: Recording}
	for _, comms := range commsByGPU(read) {
		recorded := &Recorded{Process: read.Process, Lost: read.Lost, ReadAt: readAt}
		process := fmt.Sprintf("pid %d on %s", read.PID, read.Host)
		r := &Rank{File: path, Process: process, Host: read.Host, FromStart: !read.Lost.Earlier, Recorded: recorded}
		r.addRecorded(comms, read.Ops)
		file.recorded = append(file.recorded, r)
	}
	if len(file.recorded) > 1 {
		for i, r := range file.recorded {
			r.Process = fmt.Sprintf("GPU %d of %s", i, r.Process)
		}
	}
	return file, nil
}

// addRecorded gives a rank its communicators, and those of its process's operations that are theirs. Its groups are
// its own until a Set joins it to the other ranks.
func (r *Rank) addRecorded(comms []*recording.Comm, all []recording.Op) {
	memberships := map[*recording.Comm]*Membership{}
	for _, comm := range comms {
		m := &Membership{Comm: comm, Group: &Group{}, Replays: &Group{}}
		memberships[comm] = m
		r.Recorded.Comms = append(r.Recorded.Comms, m)
	}
	var ops []*recording.Op
	// replayed is the number of each communicator's last replay before those in ops.
	replayed := map[*recording.Comm]int64{}
	for _, comm := range comms {
		replayed[comm] = comm.Replayed
		comm.Oldest = nil // it would keep all of the process's operations in memory
	}
	for i := range all {
		op := &all[i]
		// A replay that is not followed is seen on some ranks only.
		if memberships[op.Comm] == nil || op.Replay > 0 && op.Blind != recording.Followed {
			continue
		}
		ops = append(ops, op)
		if op.Replay > 0 && !op.IsPointToPoint() {
			replayed[op.Comm]--
		}
	}

	abortedAt := abortOf(ops)
	r.Recorded.Progress = progressOf(comms, ops, abortedAt)
	calls := callTable{}
	r.Ops = make([]Op, len(ops))
	for i, op := range ops {
		group, seq := memberships[op.Comm].Group, op.Seq+1
		if op.Replay > 0 && !op.IsPointToPoint() {
			replayed[op.Comm]++
			group, seq = memberships[op.Comm].Replays, replayed[op.Comm]
		}
		r.Ops[i] = Op{
			Call:      calls.intern(recordedCall(op, group)),
			Seq:       seq,
			Time:      r.Recorded.Started.UnixNano() + int64(startOf(op)),
			Micros:    float32(op.GPUTime.Seconds() * 1e6),
			State:     stateOf(op, abortedAt),
			Joined:    i+1 < len(ops) && ops[i+1].Group == op.Group,
			Replayed:  op.Replay > 0,
			EndsEarly: op.EndsEarly,

			QueuedMicros: float32((startOf(op) - op.At[recording.Called]).Seconds() * 1e6),
		}
		if op.MayStillRun {
			r.Recorded.MayStillRun = append(r.Recorded.MayStillRun, i)
		}
	}
	r.Unbroken = afterLastGap(r.Ops)
}

// afterLastGap gives the index of the last collective that does not follow the one before it in its group, or 0.
func afterLastGap(ops []Op) int {
	after := 0
	lastSeq := map[*Group]int64{}
	for i, op := range ops {
		if !op.IsCollective() {
			continue
		}
		if last := lastSeq[op.Group]; last > 0 && op.Seq > last+1 {
			after = i
		}
		lastSeq[op.Group] = op.Seq
	}
	return after
}

func recordedCall(op *recording.Op, group *Group) Call {
	call := Call{Group: group, Verb: op.Verb, Peer: op.Peer}
	call.setCount(min(op.Count, maxElements), op.Comm.Size)
	for _, t := range ncclTypes {
		if t.Name == op.Type {
			call.Type, call.Width = t.Name, t.Size
		}
	}
	return call
}

// startOf is when an operation's kernel began, or else when it was called.
func startOf(op *recording.Op) time.Duration {
	return cmp.Or(op.At[recording.Running], op.At[recording.Called])
}

// abortOf gives the time at which an abort may have ended a rank's operations, or 0. An abort after which the rank
// went on to call and finish others is no part of how it stopped.
func abortOf(ops []*recording.Op) time.Duration {
	var abortedAt, closedAt time.Duration
	for _, op := range ops {
		switch {
		case abortedAt == 0 && op.MaybeAborted:
			abortedAt, closedAt = op.At[recording.Done], op.Comm.Closed
		case op.Stage == recording.Done && op.At[recording.Called] > closedAt && !op.MaybeAborted:
			abortedAt = 0
		}
	}
	return abortedAt
}

// progressOf gives the time at which a rank last got further, leaving out all from abortedAt on: see Recorded.Progress.
func progressOf(comms []*recording.Comm, ops []*recording.Op, abortedAt time.Duration) time.Duration {
	var progress time.Duration
	if abortedAt == 0 {
		for _, comm := range comms {
			progress = max(progress, comm.Progress)
		}
	}
	for _, op := range ops {
		events := [...]time.Duration{op.At[recording.Running], op.At[recording.Done], 0}
		if op.Blind != recording.Followed && op.Stage >= recording.Launched {
			events[2] = op.At[recording.Called]
		}
		for _, at := range events {
			if abortedAt == 0 || at < abortedAt {
				progress = max(progress, at)
			}
		}
	}
	return progress
}

// stateAtStage has the state of an operation that is followed, by its stage.
var stateAtStage = [...]State{
	recording.Called: Grouped, recording.Connecting: Connecting, recording.Launching: Scheduled,
	recording.Launched: Scheduled, recording.Running: Started, recording.Done: Completed,
}

func stateOf(op *recording.Op, abortedAt time.Duration) State {
	switch {
	case op.Blind == recording.Damage:
		return Unseen
	case op.Stage < recording.Launching:
		return stateAtStage[op.Stage]
	case op.Captured:
		return Captured
	case op.Blind != recording.Followed:
		return Unseen
	case abortedAt > 0 && op.At[recording.Running] >= abortedAt: // it ran only because of the abort
		return Unseen
	case abortedAt > 0 && op.At[recording.Done] >= abortedAt:
		return MaybeAborted
	}
	return stateAtStage[op.Stage]
}
