package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"ncclbench/results/lists"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
	"ncclbench/results/units"
)

const (
	adviceHeldUp = "the program is held up outside NCCL, or in creating a communicator: " +
		"see where with py-spy dump or gdb"
	adviceCloseGroup = "an ncclGroupStart lacks its ncclGroupEnd, or the program is held up between the two: " +
		"see where with py-spy dump or gdb"
	adviceConnecting = "check that the hosts can reach each other: NCCL_SOCKET_IFNAME, the firewall, " +
		`and "ncclbench doctor" on them; the job's log with NCCL_DEBUG=INFO shows the connections`
	adviceWhyExited = "the end of its log should say why"
	adviceNoCalls   = "NCCL 2.27 shows no call before its launch, so the rank may also be connecting: 2.28 tells"
)

// waitFinding starts a finding about a wait in recordings.
func (g *waitGraph) waitFinding(kind string, w *wait) Finding {
	f := newFinding(kind, g.certainty(w), w.Op)
	f.waited, f.waitedBefore = w.waited, waitedBefore(w)
	f.Evidence = []string{g.describe(w)}
	if f.waitedBefore >= briefWait {
		f.Evidence = append(f.Evidence, "an earlier call like it took "+roughDuration(f.waitedBefore)+", and finished")
	}
	return f
}

// waitedBefore is the longest that a wait's witness took over an earlier call like it, past the job's start.
func waitedBefore(w *wait) time.Duration {
	var longest float32
	for _, op := range w.witness.Ops {
		if op.State == trace.Completed && op.Seq > lastEarlySeq && *op.Call == *w.Call {
			longest = max(longest, op.Micros)
		}
	}
	return time.Duration(longest) * time.Microsecond
}

// howLong ends a first line with what the waiters do, and for how long.
func (g *waitGraph) howLong(w *wait) string {
	does := "waited"
	if w.State == trace.Connecting {
		does = "been stuck connecting for"
	}
	return fmt.Sprintf("%s %s %s %s",
		g.names(w.waiters), byCount(len(w.waiters), "has", "have"), does, roughDuration(w.waited))
}

// missingCall names the call that a wait's missing ranks would have to make, without naming the waiters.
func (g *waitGraph) missingCall(w *wait) string {
	switch {
	case w.IsPointToPoint() && w.guessed:
		return fmt.Sprintf("its sends or receives in %v", w.Group)
	case w.Verb == trace.Send:
		return fmt.Sprintf("its receive from %s in %v", g.names(w.waiters), w.Group)
	case w.Verb == trace.Receive:
		return fmt.Sprintf("its send to %s in %v", g.names(w.waiters), w.Group)
	}
	return nameOp(w.Op)
}

// recordedAbsence describes ranks that a wait lacks. It blames none of which too little is known.
func (g *waitGraph) recordedAbsence(a absence) Finding {
	w, first := a.wait, g.job.Ranks[a.ranks[0]]
	if a.state == silent {
		return g.unknownAbsence(w, a.ranks)
	}
	who, call, has := g.names(a.ranks), g.missingCall(w), byCount(len(a.ranks), "has", "have")
	f := g.waitFinding(NeverArrived, w)
	f.Ranks = a.ranks
	switch {
	case a.state == ended:
		return g.deathFinding(w, a.ranks)
	case a.state == unclosed:
		f.Kind = OpenGroup
		f.Summary = fmt.Sprintf("%s %s not closed the group that holds %s", who, has, call)
		f.Advice = []string{adviceCloseGroup}
	case a.state == unstarted:
		f.Kind = Stalled
		f.Summary = fmt.Sprintf("%s called %s, but it is queued behind other work on the GPU", who, call)
		f.Advice = []string{adviceStuckKernel}
		if first.Recorded.MayStillRun != nil {
			f.Evidence = append(f.Evidence, "that work may be its previous operation, whose end NCCL can report too soon")
		}
	case w.Replayed:
		// NCCL shows a replay only once the GPU comes to it, so a graph that is queued looks like one never launched.
		f.Summary = fmt.Sprintf("%s %s not reached %s", who, has, call)
		f.Advice = []string{"the graph was not launched, or is queued behind other work on the GPU: " +
			"see which with py-spy dump or gdb"}
	case !first.Recorded.SeesCalls():
		f.Certainty = nccllog.Likely
		f.Summary = fmt.Sprintf("%s %s not launched %s", who, has, call)
		f.Advice = []string{adviceHeldUp, adviceNoCalls}
	case g.stopped:
		f.Summary = fmt.Sprintf("%s never called %s", who, call)
		f.Advice = []string{adviceHeldUp}
	default:
		f.Summary = fmt.Sprintf("%s %s not called %s", who, has, call)
		f.Advice = []string{adviceHeldUp}
	}
	f.Summary += ": " + g.howLong(w)
	if a.state == absent {
		f.Evidence = append(f.Evidence, g.describeIdleRank(first, w)...)
	}
	if exitedWell(first) {
		f.waited, f.waitedBefore = max(f.waited, longWait), 0 // it cannot come any more
	}
	if w.guessed && w.IsPointToPoint() {
		f.Evidence = append(f.Evidence, "NCCL does not show a transfer's peer before its launch, but all other members wait")
	}
	return f
}

// describeIdleRank says what a rank that has not called a wait's operation did instead.
func (g *waitGraph) describeIdleRank(r *trace.Rank, w *wait) []string {
	who := nameRanks(g.job, r.Rank)
	if len(r.Ops) == 0 {
		return []string{who + " has made no call at all"}
	}
	last := r.Ops[len(r.Ops)-1]
	lines := []string{fmt.Sprintf("the last call of %s was %s, and its process ran on for %s",
		who, nameOp(last), roughDuration(r.Recorded.Alive-r.Recorded.TimeOf(last)))}
	if last.State == trace.Unseen {
		lines = append(lines, "whether that call finished is not seen, because "+blindnessOf(r).String())
	}
	if r.Recorded.Exited {
		lines = append(lines, fmt.Sprintf("%s then exited, with status %d", who, r.Recorded.ExitCode))
	} else if r.Recorded.In(w.Group).Closed > 0 {
		lines = append(lines, who+" has destroyed that communicator")
	}
	return lines
}

// unknownAbsence describes a wait for ranks whose recordings do not show where they are. There may be no ranks to name.
func (g *waitGraph) unknownAbsence(w *wait, ranks []int) Finding {
	const noCulprit = "the recordings do not show which rank is at fault"
	f := g.waitFinding(Timeout, w)
	f.Certainty = nccllog.Likely
	f.mayBeSetUp = w.State == trace.Connecting
	inWait := fmt.Sprintf("%s in %s", g.howLong(w), nameOp(w.Op))
	isRecorded := func(rank int) bool { return g.job.Ranks[rank] != nil }
	hasNotLaunched := func(rank int) bool { return !isRecorded(rank) || !g.hasLaunchedUnseen(g.job.Ranks[rank], w) }
	switch missing := slices.DeleteFunc(slices.Clone(ranks), isRecorded); {
	case ranks == nil:
		f.Summary = inWait + ", and " + noCulprit
		f.Evidence = append(f.Evidence, "some of its members left no recording")
		f.Advice = []string{adviceFor[trace.Recording]}
		return f
	case w.State == trace.Connecting && !slices.ContainsFunc(ranks, hasNotLaunched):
		return g.unlaunchedFinding(w)
	case len(missing) == len(ranks):
		f.Summary = fmt.Sprintf("%s, perhaps for %s, which left no readable recording", inWait, g.names(ranks))
	case len(missing) > 0:
		f.Summary = fmt.Sprintf("%s, perhaps for %s, of which %s left no readable recording",
			inWait, g.names(ranks), g.names(missing))
	default:
		f.Summary = fmt.Sprintf("%s, perhaps for %s, but %s", inWait, g.names(ranks), noCulprit)
	}

	var reasons []string
	ranksOf := map[string][]int{}
	for _, rank := range ranks {
		reason, advice := g.whyUnknown(g.job.Ranks[rank], w)
		if ranksOf[reason] == nil {
			reasons = append(reasons, reason)
		}
		ranksOf[reason] = append(ranksOf[reason], rank)
		f.Advice = lists.AppendNew(f.Advice, advice)
	}
	for _, reason := range reasons[:min(len(reasons), maxNamed)] {
		f.Evidence = append(f.Evidence, fmt.Sprintf("it may be waiting for %s, but %s", g.names(ranksOf[reason]), reason))
	}
	return f
}

// hasLaunchedUnseen reports whether a rank has launched the collective of a wait, and NCCL shows no more of it.
func (g *waitGraph) hasLaunchedUnseen(r *trace.Rank, w *wait) bool {
	part := partOf(r, w.witness, w.Op)
	return w.IsCollective() && part.Call != nil && part.State == trace.Unseen
}

// unlaunchedFinding describes ranks that have not got through the launch of a collective which the others launched.
// Where NCCL reports no kernel, it does not tell connecting from launching either.
func (g *waitGraph) unlaunchedFinding(w *wait) Finding {
	f := g.waitFinding(Connecting, w)
	f.Certainty = nccllog.Likely
	f.Summary = fmt.Sprintf("%s %s been stuck connecting or launching for %s in %s, which the others have launched",
		g.names(w.waiters), byCount(len(w.waiters), "has", "have"), roughDuration(w.waited), nameOp(w.Op))
	f.Advice = []string{"a launch blocks behind other work on the GPU: see which it is with gdb", adviceConnecting}
	return f
}

// whyUnknown says why a member's recording, which may be nil, does not show it at fault for a wait, and what would.
func (g *waitGraph) whyUnknown(r *trace.Rank, w *wait) (reason, advice string) {
	const lookThere = "see where those ranks are with py-spy dump or gdb"
	switch {
	case r == nil:
		return "there is no recording to show that", adviceFor[trace.Recording]
	case r.Recorded.In(w.Group) == nil:
		return "NCCL shows nothing of a communicator until it has been created", lookThere
	case r.Recorded.Lost.Events+r.Recorded.Lost.Damaged > 0:
		return "some records from there are lost or damaged", lookThere
	case w.IsPointToPoint() && w.Peer == trace.Unknown:
		return "NCCL does not show a transfer's peer before its launch", lookThere
	case !r.Recorded.SeesCalls():
		return "NCCL 2.27 does not show a rank that is itself stuck connecting", "record with NCCL 2.28 or later"
	case g.mayBeStuckIn(r, w) != nil:
		return "that may itself be waiting in " + nameOp(*g.mayBeStuckIn(r, w)) + ", whose end is not seen", lookThere
	case blindnessOf(r) != recording.Followed:
		return "what runs there is not seen, because " + blindnessOf(r).String(), adviceToSee(r)
	}
	return "what was recorded there is of an earlier moment", "explain the folder again, or copy it again"
}

// recordedStuckFinding describes a wait that lacks nobody. With hasOtherCause, a transfer is taken to follow from it.
func (g *waitGraph) recordedStuckFinding(w *wait, hasOtherCause bool) (f Finding, isFault bool) {
	done := w.others[finished]
	switch {
	case len(w.others[arriving]) > 0 || hasOtherCause && (w.guessed || !w.IsCollective()):
		return f, false
	case slices.Contains(w.Group.Ranks, trace.Unknown) && w.guessed:
		return g.unknownAbsence(w, nil), true
	}
	isOnGPU := func(rank int) bool { return partOf(g.job.Ranks[rank], w.witness, w.Op).State != trace.Connecting }
	connecting := w.waiters
	if w.IsCollective() {
		connecting = slices.DeleteFunc(slices.Clone(w.waiters), isOnGPU)
	}
	if w.State == trace.Connecting || w.IsCollective() && len(connecting) > 0 {
		f = g.waitFinding(Connecting, w)
		f.Certainty = nccllog.Likely
		f.Summary = fmt.Sprintf("%s %s been stuck connecting for %s in %s, though no rank is missing", g.names(connecting),
			byCount(len(connecting), "has", "have"), roughDuration(w.waited), nameOp(w.Op))
		f.Advice = []string{adviceConnecting}
		return f, true
	}

	silentLinks, lessSurely := g.silentLinks(w.Group)
	if silentLinks == nil {
		silentLinks = lessSurely
	}
	// NCCL can lose the event of a kernel's end. That leaves a wait that others have finished, and that holds up nobody.
	if len(done) > 0 && silentLinks == nil && !g.stopped && !g.holdsUpOthers(w) {
		return f, false
	}
	f = g.waitFinding(Unfinished, w)
	f.Certainty = nccllog.Likely
	cause := "the likely cause is the network or a GPU"
	if silentLinks != nil {
		cause = describeSilence(silentLinks)
		f.Evidence = append(f.Evidence, evidenceOfSilence)
	}
	called := "every rank called " + nameOp(w.Op)
	if w.IsPointToPoint() {
		called = fmt.Sprintf("both ends called a send and its receive in %v", w.Group)
	}
	f.Summary = fmt.Sprintf("%s, but nothing has moved for %s: %s", called, roughDuration(w.waited), cause)
	if len(done) > 0 {
		f.Evidence = append(f.Evidence, g.names(done)+" finished it")
	}
	f.Advice = []string{adviceLocate}
	return f, true
}

// silentLinks names the network links of a communicator on which a receiver waits for data that its sender has. On the
// links before and after a broken one, the sender's or the receiver's own GPU is what the steps wait for.
// onWire has the links whose send is still on the wire, which is the better evidence. On the others, the send has not
// begun, or a socket's buffer has taken it.
func (g *waitGraph) silentLinks(group *trace.Group) (onWire, others []string) {
	standsStill := func(rank int, m *trace.Membership) bool { return m.Waited >= g.leastWait || g.isWaiting[rank] }
	for _, receiver := range group.Ranks {
		to := g.membership(receiver, group)
		if to == nil {
			continue
		}
		for _, in := range to.Links {
			sender := group.Member(in.Peer)
			from := g.membership(sender, group)
			if in.Send || in.ForPeer == 0 || in.ForGPU > 0 || from == nil || !standsStill(receiver, to) {
				continue
			}
			name := fmt.Sprintf("from %s to %s", g.nameWithHost(sender), g.nameWithHost(receiver))
			if out := from.LinkWith(to.Rank, true); out.OnWire > 0 && standsStill(sender, from) {
				onWire = append(onWire, name)
			} else if out.ForPeer > 0 || out.Steps > in.Steps {
				others = append(others, name)
			}
		}
	}
	return onWire, others
}

const evidenceOfSilence = "there the sender has data and the receiver is ready for it, but none arrives"

func describeSilence(links []string) string {
	const mostNamed = 2
	return "the network is silent " + units.Abridge(links, mostNamed)
}

// unawaitedSilences finds a link that has been silent for at least so long, in operations that are not followed on the
// GPU. Their network steps still show.
func (g *waitGraph) unawaitedSilences(least time.Duration) []Finding {
	seen := map[*trace.Group]bool{}
	for _, r := range g.job.Sorted() {
		for _, m := range r.Recorded.Comms {
			if seen[m.Group] || m.Waited < least || m.Blind == recording.Followed {
				continue
			}
			seen[m.Group] = true
			if links, _ := g.silentLinks(m.Group); links != nil {
				summary := fmt.Sprintf("nothing has moved in %v for %s: %s",
					m.Group, roughDuration(m.Waited), describeSilence(links))
				return []Finding{{
					Kind: Unfinished, Certainty: nccllog.Likely, Summary: summary, Group: m.Group.String(),
					Evidence: []string{evidenceOfSilence}, Advice: []string{adviceLocate},
				}}
			}
		}
	}
	return nil
}

// membership gives a rank's part in a group, or nil if that is not recorded.
func (g *waitGraph) membership(rank int, group *trace.Group) *trace.Membership {
	if r := g.job.Ranks[rank]; r != nil {
		return r.Recorded.In(group)
	}
	return nil
}

func (g *waitGraph) nameWithHost(rank int) string {
	if g.job.Unnumbered {
		return nameRanks(g.job, rank)
	}
	return fmt.Sprintf("rank %d (%s)", rank, g.job.Ranks[rank].Recorded.Host)
}

// longInState gives the ranks that have long had an operation in a state, with the one that has had it longest.
func (g *waitGraph) longInState(state trace.State) (ranks []int, op trace.Op, longest time.Duration) {
	for _, r := range g.job.Sorted() {
		at := slices.IndexFunc(r.Ops, func(op trace.Op) bool { return op.State == state })
		if at < 0 {
			continue
		}
		if idle := idleIn(r, r.Ops[at]); idle >= g.leastWait {
			ranks = append(ranks, r.Rank)
			if idle > longest {
				op, longest = r.Ops[at], idle
			}
		}
	}
	return ranks, op, longest
}

// unawaitedOpenGroups finds the ranks that have long left a group open, though no rank waits for them.
func (g *waitGraph) unawaitedOpenGroups() []Finding {
	ranks, op, longest := g.longInState(trace.Grouped)
	if ranks == nil {
		return nil
	}
	f := newFinding(OpenGroup, nccllog.Likely, op)
	f.Ranks, f.waited = ranks, longest
	f.Summary = fmt.Sprintf("%s %s not closed the group that holds %s, which has been open for %s",
		g.names(ranks), byCount(len(ranks), "has", "have"), nameOp(op), roughDuration(longest))
	f.Advice = []string{adviceCloseGroup}
	return []Finding{f}
}
