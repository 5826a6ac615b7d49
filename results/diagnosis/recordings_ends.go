package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
)

// No two hosts' clocks are compared. The members of a group leave a collective together, and finish creating their
// communicator together, so each process's own clock tells how long it lived after a moment that they shared.

// driftRatio bounds how far two clocks drift apart: by one part in so many.
const driftRatio = 10_000

// A gap says by how much one rank's recording stops before a moment in another's.
type gap struct {
	// seen is as the files have it, and is negative if the recording goes on past that moment. certain allows for the
	// clocks' drift, and for one file having been read before the other.
	seen, certain time.Duration
	// isOutOfDate says that the rank lived on after its recording stops, since the other finished a collective with it.
	isOutOfDate bool
	// isKnown is false for two ranks that share no communicator.
	isKnown bool
}

// endOfOp is when a finished operation ended, by its process's clock.
func endOfOp(r *trace.Rank, op trace.Op) time.Duration {
	return r.Recorded.TimeOf(op) + time.Duration(op.Micros)*time.Microsecond
}

// gapBetween compares the end of a rank's recording with a moment in the recording of a witness.
func gapBetween(witness, r *trace.Rank, moment time.Duration) gap {
	onWitness, onRank, isKnown := lastSharedMoment(witness, r)
	if !isKnown {
		return gap{}
	}
	lived := r.Recorded.Alive - onRank
	readEarlier := max(witness.Recorded.ReadAt.Sub(r.Recorded.ReadAt), 0)
	found := gap{seen: moment - onWitness - lived, isKnown: true}
	found.certain = found.seen - readEarlier - lived/driftRatio

	for i, op := range slices.Backward(witness.Ops) {
		m := r.Recorded.In(op.Group)
		if m == nil || op.State != trace.Completed || !op.Synchronises() || op.Group.Ambiguous || mayStillRun(witness, i) {
			continue
		}
		if hasFailed(witness) && witness.Recorded.In(op.Group).Closed > 0 {
			break // an abort may have ended the collective
		}
		// A file that is copied lacks its process's last moments.
		isLater := !r.Recorded.Copied || endOfOp(witness, op)-onWitness > lived+briefWait
		found.isOutOfDate = op.Seq > m.Called(op.Group) && isLater && !r.Recorded.Exited
		break
	}
	return found
}

// lastSharedMoment gives the last moment that two ranks are known to have shared, by the clock of each.
func lastSharedMoment(a, b *trace.Rank) (onA, onB time.Duration, isKnown bool) {
	isTimed := func(op trace.Op) bool { return op.State == trace.Completed && op.Micros > 0 && !op.EndsEarly }
	// The last few are enough: those before them are no likelier to be in both recordings.
	const mostTries = 4
	tries := 0
	for _, op := range slices.Backward(a.Ops) {
		m := b.Recorded.In(op.Group)
		if m == nil || !isTimed(op) || !op.Synchronises() || op.Group.Ambiguous || op.Seq > m.Called(op.Group) {
			continue
		}
		if part := partOf(b, a, op); isTimed(part) {
			return endOfOp(a, op), endOfOp(b, part), true
		}
		tries++
		if tries == mostTries {
			break
		}
	}
	for _, own := range slices.Backward(a.Recorded.Comms) {
		if other := b.Recorded.In(own.Group); other != nil {
			return own.Created, other.Created, true
		}
	}
	return 0, 0, false
}

// An ending is how a process's recording ends.
type ending int

const (
	unmarked ending = iota // the process is running, or frozen, or was killed
	failed                 // it exited with an error
	left                   // it exited with status 0, or closed all its communicators
)

func endingOf(r *trace.Rank) ending {
	isOpen := func(m *trace.Membership) bool { return m.Closed == 0 }
	switch {
	case r.Recorded.Exited && r.Recorded.ExitCode != 0:
		return failed
	case r.Recorded.Exited || !slices.ContainsFunc(r.Recorded.Comms, isOpen):
		return left
	}
	return unmarked
}

// An end is when a rank's recording stops, relative to the others'.
type end struct {
	*trace.Rank
	at time.Duration
}

// endsInOrder gives the ends of the ranks that share a communicator with one member of the largest, earliest first.
func endsInOrder(job *trace.Job) []end {
	var witness *trace.Rank
	largest := 0
	for _, r := range job.Sorted() {
		for _, m := range r.Recorded.Comms {
			if m.Size > largest {
				witness, largest = r, m.Size
			}
		}
	}
	if witness == nil {
		return nil
	}
	var ends []end
	for _, r := range job.Sorted() {
		if found := gapBetween(witness, r, witness.Recorded.Alive); found.isKnown {
			ends = append(ends, end{Rank: r, at: -found.seen})
		}
	}
	slices.SortStableFunc(ends, func(a, b end) int { return cmp.Compare(a.at, b.at) })
	return ends
}

// apart is the least time between two ranks' ends for the earlier to count as having ended first. Of ranks that end
// together and in the same way, one is always the quickest.
const apart = time.Second

// splitEnds gives the ranks that ended first, all in one way and at about one time, and the rest.
func splitEnds(ends []end) (first, rest []end) {
	count := min(1, len(ends))
	for count < len(ends) && endingOf(ends[count].Rank) == endingOf(ends[0].Rank) &&
		ends[count].at-ends[count-1].at < apart {
		count++
	}
	return ends[:count], ends[count:]
}

// firstToFail finds the few ranks that ended before the rest, if the rest then failed or were killed without a long
// wait. Where all were killed, or all exited at once, none is named.
func (g *waitGraph) firstToFail() []Finding {
	isMarked := func(r *trace.Rank) bool { return endingOf(r) != unmarked }
	if _, incomplete := missingMembers(g.job); incomplete != nil || ranksWhere(g.job, isMarked) == nil {
		return nil
	}
	first, rest := splitEnds(endsInOrder(g.job))
	if len(rest) == 0 || len(first) > len(rest) {
		return nil
	}
	suspect, next := first[0].Rank, rest[0].Rank
	// A rank that fails after a long silence may have waited, where NCCL does not show it, and timed out.
	if g.isWaiting[suspect.Rank] || hasFailed(suspect) && quietFor(suspect) >= longWait {
		return nil
	}
	lead := rest[0].at - first[len(first)-1].at
	wentOn := lead >= apart || !slices.ContainsFunc(rest, func(e end) bool { return isMarked(e.Rank) })
	waiter, op := leftBehindBy(suspect, rest)
	gaveUp := waiter != nil && isMarked(waiter) && !waiter.Recorded.Exited && op.State == trace.Started
	isOutOfDate := gapBetween(next, suspect, next.Recorded.Alive).isOutOfDate

	f := Finding{Kind: Dead, Certainty: nccllog.Likely, Ranks: ranksOfEnds(first), Advice: []string{adviceWhyExited}}
	who := g.names(f.Ranks)
	switch {
	case !isMarked(suspect) && !isOutOfDate && (gaveUp || hasFailed(next) && !wasSignalled(next)):
		f.Summary = who + " probably died first, and the others then failed"
		f.Advice = []string{adviceEndOfLog}
	case hasFailed(suspect) && !wasSignalled(suspect) && wentOn:
		f.Summary = fmt.Sprintf("%s failed first, and exited with %s", who, exitStatuses(g.job, f.Ranks))
	case exitedWell(suspect) && wentOn && waiter != nil:
		f.Summary = who + " exited early, with status 0, while the others still had calls for it"
	default:
		return nil
	}
	f.Evidence = []string{fmt.Sprintf("the other recordings go on for at least %s more", roughDuration(lead))}
	if waiter != nil {
		f.Operation, f.Group = op.String(), op.Group.String()
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s was left in %s", nameRanks(g.job, waiter.Rank), nameOp(op)))
	}
	f.Evidence = append(f.Evidence, g.describeLastCall(suspect.Rank)...)
	allowForUnseenHang(&f, suspect)
	return []Finding{f}
}

// unawaitedDeaths finds the ranks whose recordings stop at least so long before the others', with no exit, though no
// wait for them is seen. A process that has done its work can end so too. That is a finding only if they are few, and
// the others may be waiting for them where NCCL does not show it.
func (g *waitGraph) unawaitedDeaths(least time.Duration) (found, doubtful []Finding) {
	first, rest := splitEnds(endsInOrder(g.job))
	if len(rest) == 0 || len(first) > len(rest) || endingOf(first[0].Rank) != unmarked {
		return nil, nil
	}
	suspect, next := first[len(first)-1].Rank, rest[0].Rank
	outlived := gapBetween(next, suspect, next.Recorded.Alive)
	if outlived.certain < least || outlived.isOutOfDate || exitedWell(next) {
		return nil, nil
	}
	f := Finding{Kind: Dead, Certainty: nccllog.Likely, Ranks: ranksOfEnds(first), Advice: []string{adviceEndOfLog}}
	f.Summary = fmt.Sprintf("%s %s dead or frozen: the other ranks ran on for %s",
		g.names(f.Ranks), byCount(len(first), "is", "are"), roughDuration(outlived.certain))
	f.Evidence = append([]string{"the recording stops with no exit; " + orCopiedEarlier},
		g.describeLastCall(suspect.Rank)...)
	allowForUnseenHang(&f, suspect)
	blindness := blindnessOf(next)
	if blindness == recording.Followed || len(first) == len(rest) {
		return nil, []Finding{f}
	}
	f.Evidence = append(f.Evidence, "whether the others wait is not seen, because "+blindness.String())
	return []Finding{f}, nil
}

func ranksOfEnds(ends []end) []int {
	var ranks []int
	for _, e := range ends {
		ranks = append(ranks, e.Rank.Rank)
	}
	return sortedSet(ranks)
}

func exitedWell(r *trace.Rank) bool { return r.Recorded.Exited && r.Recorded.ExitCode == 0 }

// wasSignalled reports whether a process exited with the status by which programs say that a signal stopped them.
func wasSignalled(r *trace.Rank) bool {
	const onInterrupt, onTerminate = 130, 143
	return r.Recorded.ExitCode == onInterrupt || r.Recorded.ExitCode == onTerminate
}

func hasFailed(r *trace.Rank) bool { return endingOf(r) == failed }

// leftBehindBy finds an operation of one of the other ranks that a rank has not called its part of. The rank that it
// gives is nil if there is none.
func leftBehindBy(r *trace.Rank, others []end) (*trace.Rank, trace.Op) {
	for _, other := range others {
		for _, op := range other.Ops {
			m := r.Recorded.In(op.Group)
			switch {
			case m == nil || op.State == trace.Captured || op.Group.Ambiguous:
			case op.IsCollective() && op.Seq > m.Called(op.Group),
				op.IsPointToPoint() && op.PeerRank() == r.Rank && op.Seq > counterparts(other.Rank, r, op):
				return other.Rank, op
			}
		}
	}
	return nil, trace.Op{}
}
