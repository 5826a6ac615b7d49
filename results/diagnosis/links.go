package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"ncclbench/results/lists"
	"ncclbench/results/nccllog"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A recording has the bytes of each network link, and the time for which its sender had data on the wire. Over sockets
// that time includes waiting for a late receiver. So a link's own time is known only between two bounds, and a link is
// named as slow only if its least time is far above the most that like links take.

const (
	// slowerThanLinks is how many times as long as like links a link must take for each byte.
	slowerThanLinks = 3
	// A link must lose minSlowShare of the job's time to be a finding, and minToldShare to get a warning.
	minToldShare = 0.01
	// Links are alike if their transfers' sizes differ by at most one factor, and all their bytes by another.
	likeTransferFactor, likeBytesFactor = 1.5, 4
)

const adviceTestLinks = `test the links of these hosts with "ncclbench locate"`

// A link is the way over the network from one rank of a communicator to another. Its times are in microseconds, and
// cover the communicator's whole life.
type link struct {
	group    *trace.Group
	from, to *trace.Rank
	// bytes is all that it carried, and transfer the mean size of a step.
	bytes, transfer float64
	// least and most bound the time that it took. isBounded says that the kernels' times account for the difference.
	least, most float64
	isBounded   bool
	// usual is the time that like links take for as many bytes, or 0 if there are none.
	usual float64
	// span is for how long the sender has been at work.
	span float64
}

// isSlowIn reports whether the link would be slow, and lose a share of the job's time, if it took so long.
func (l *link) isSlowIn(micros, share float64) bool {
	lost := micros - l.usual
	return l.usual > 0 && micros > slowerThanLinks*l.usual && lost > share*l.span && lost > minLostMicros
}

// lostShare is the share of the job's time that the link has lost at least.
func (l *link) lostShare() float64 { return min((l.least-l.usual)/l.span, 1) }

// linksOf lists the network links of a recorded job, with their usual times.
func (t *timings) linksOf() []*link {
	var links []*link
	excused := t.excusedTimes()
	for _, r := range t.job.Sorted() {
		for _, m := range r.Recorded.Comms {
			for _, sent := range m.Links {
				peer := t.job.Ranks[m.Group.Member(sent.Peer)]
				if !sent.Send || sent.Bytes == 0 || sent.Steps == 0 || peer == nil || peer.Recorded.In(m.Group) == nil {
					continue
				}
				l := &link{group: m.Group, from: r, to: peer, span: spanOf(r, m)}
				l.bytes, l.transfer = float64(sent.Bytes), float64(sent.Bytes)/float64(sent.Steps)
				busy := float64(sent.Busy.Microseconds())
				l.least, l.most = busy-float64(sent.Stalled.Microseconds()), busy
				// No data arrives while the receiver has not asked for any.
				if received := peer.Recorded.In(m.Group).LinkWith(m.Rank, false); received.Steps > 0 {
					l.most = min(l.most, float64(received.Busy.Microseconds()))
				}
				if micros, isKnown := excused[seat{r, m.Group.Name}]; isKnown {
					l.least, l.isBounded = max(l.least, busy-micros), true
				}
				l.least = min(l.least, l.most)
				links = append(links, l)
			}
		}
	}
	setUsualTimes(links)
	return links
}

// spanOf gives the microseconds for which a rank has been at work: since its first call, or if its ring does not hold
// all that it ran, since the creation of one of its communicators.
func spanOf(r *trace.Rank, m *trace.Membership) float64 {
	life := float64((max(m.Progress, m.LastCall) - m.Created).Microseconds())
	if !r.FromStart || m.Captures > 0 {
		return max(life, 1)
	}
	return max(durationOf(r), 1)
}

// A seat is a rank's part in a communicator, with its graphs and its all-to-alls.
type seat struct {
	rank *trace.Rank
	comm string
}

// excusedTimes bounds the microseconds for which a rank's links may have been held up through no fault of their own:
// its waiting for other ranks, and its few longest collectives, since one pause is no pattern. A seat is left out
// unless the times of all its operations are known.
func (t *timings) excusedTimes() map[seat]float64 {
	const longestShare, fewestLongest = 0.1, 2
	excused := map[seat]float64{}
	for _, r := range t.job.Ranks {
		for _, m := range r.Recorded.Comms {
			if r.FromStart && r.Unbroken == 0 && !t.patchy[m.Group] && len(m.Links) > 0 {
				excused[seat{r, m.Group.Name}] = 0
			}
		}
		for _, op := range r.Ops {
			own := seat{r, op.Group.Name}
			if !op.Joined && (op.State == trace.Unseen || op.EndsEarly) {
				delete(excused, own)
			} else if _, isKnown := excused[own]; isKnown {
				excused[own] += float64(op.Micros)
			}
		}
	}
	moving := map[*trace.Group][]float64{}
	for _, s := range t.series {
		moving[s.op.Group] = append(moving[s.op.Group], s.moving...)
	}
	for group, micros := range moving {
		slices.Sort(micros)
		longest := min(max(int(longestShare*float64(len(micros))), fewestLongest), len(micros))
		var recurring float64
		for _, one := range micros[:len(micros)-longest] {
			recurring += one
		}
		for _, member := range group.Ranks {
			own := seat{t.job.Ranks[member], group.Name}
			if _, isKnown := excused[own]; isKnown {
				excused[own] -= recurring
			}
		}
	}
	return excused
}

// setUsualTimes compares each link with its like: those that also stay within a host or also leave it, in communicators
// of the same shape, and that carry about as much in transfers of about the same size.
func setUsualTimes(links []*link) {
	type sort struct {
		isWithinHost bool
		ranks, nodes int
	}
	bySort := map[sort][]*link{}
	for _, l := range links {
		key := sort{isWithinHost: l.from.Host == l.to.Host, ranks: len(l.group.Ranks), nodes: l.group.Nodes}
		bySort[key] = append(bySort[key], l)
	}
	for _, ofSort := range bySort {
		for _, ofSize := range cluster(ofSort, func(l *link) float64 { return l.transfer }, likeTransferFactor) {
			for _, like := range cluster(ofSize, func(l *link) float64 { return l.bytes }, likeBytesFactor) {
				setUsualTime(like)
			}
		}
	}
}

// cluster sorts links by a figure, and cuts them into runs within which it differs by at most a factor.
func cluster(links []*link, figure func(*link) float64, factor float64) (runs [][]*link) {
	slices.SortStableFunc(links, func(a, b *link) int { return cmp.Compare(figure(a), figure(b)) })
	first := 0
	for i := range links {
		if i+1 == len(links) || figure(links[i+1]) > factor*figure(links[first]) {
			runs = append(runs, links[first:i+1])
			first = i + 1
		}
	}
	return runs
}

// setUsualTime takes the middle of some like links for the usual one. Of two or three it takes the fastest, since one
// bad NIC slows two links.
func setUsualTime(like []*link) {
	if len(like) < 2 {
		return
	}
	var perByte []float64
	for _, l := range like {
		perByte = append(perByte, l.most/l.bytes)
	}
	slices.Sort(perByte)
	usual := perByte[0]
	if len(like) > 3 {
		usual = perByte[(len(like)-1)/2]
	}
	for _, l := range like {
		l.usual = usual * l.bytes
	}
}

// judgeLinks adds the finding of a recorded job's slow links to those about its times, or says how far they are judged.
func (d *Diagnosis) judgeLinks(t *timings) {
	links := t.linksOf()
	slices.SortStableFunc(links, func(a, b *link) int { return cmp.Compare(b.lostShare(), a.lostShare()) })
	isSlow := func(l *link) bool { return l.isSlowIn(l.least, minSlowShare) }
	if slow := lists.Filter(links, isSlow); len(slow) > 0 {
		d.addSlowLinks(t, slow)
		return
	}
	if len(d.Findings) > 0 {
		return
	}
	// The waiting that a ring still holds tells roughly how much there was before.
	mayBeSlow := func(l *link) bool {
		waited := t.waitsOf[l.from.Rank].sum * l.span / max(durationOf(l.from), 1)
		return !l.isBounded && l.isSlowIn(l.most-waited, minSlowShare)
	}
	if doubtful := lists.Filter(links, mayBeSlow); len(doubtful) > 0 {
		l := doubtful[0]
		d.leaveOpen(OpenQuestion{
			Subject: "the links",
			Summary: fmt.Sprintf("sends on %s took %.0f times as long as on like links: the link is slow, or %s was late",
				l.name(t.job), l.most/l.usual, nameRanks(t.job, l.to.Rank)),
			Advice: []string{adviceTestLinks},
		})
		return
	}
	isWorthTelling := func(l *link) bool { return l.isSlowIn(l.least, minToldShare) }
	if cheap := lists.Filter(links, isWorthTelling); len(cheap) > 0 {
		d.warnf("%s, but that costs only about %.0f%% of the time", cheap[0].describe(t.job), 100*cheap[0].lostShare())
	}
	hasLike := func(l *link) bool { return l.usual > 0 }
	if compared := len(lists.Filter(links, hasLike)); compared > 0 {
		evidence := fmt.Sprintf("of %s, none holds the job up by being slower than its like",
			units.Count(compared, "network link"))
		if alone := len(links) - compared; alone > 0 {
			evidence += fmt.Sprintf("; %d more had no like to be compared with", alone)
		}
		d.hold("the links", "none is slower than its like", evidence)
	}
}

// addSlowLinks adds one finding for all the slow links, of which the first loses most.
func (d *Diagnosis) addSlowLinks(t *timings, slow []*link) {
	// A link that cannot pass its data on holds up the one that feeds it, so the last of a chain is named first.
	type sender struct {
		group *trace.Group
		host  string
		rank  int
	}
	senderAt := func(l *link, r *trace.Rank) sender {
		if l.from.Host == l.to.Host {
			return sender{group: l.group, rank: r.Rank}
		}
		return sender{group: l.group, host: r.Host, rank: trace.Unknown}
	}
	sendsSlowly := map[sender]bool{}
	for _, l := range slow {
		sendsSlowly[senderAt(l, l.from)] = true
	}
	feedsAnother := func(l *link) bool { return sendsSlowly[senderAt(l, l.to)] }
	worst := slow[max(0, slices.IndexFunc(slow, func(l *link) bool { return !feedsAnother(l) }))]

	f := Finding{Kind: SlowLink, Certainty: nccllog.Likely, Summary: worst.describe(t.job), Group: worst.group.String()}
	if !t.job.Unnumbered {
		f.Ends = []int{worst.from.Rank, worst.to.Rank}
		f.Evidence = []string{fmt.Sprintf("rank %d is %s, and rank %d is %s",
			worst.from.Rank, worst.from.Process, worst.to.Rank, worst.to.Process)}
	}
	f.Evidence = append(f.Evidence, fmt.Sprintf(
		"in %v it has lost at least %s, or %.0f%% of the time, not counting waits for late ranks",
		worst.group, units.RoughTime(worst.least-worst.usual), 100*worst.lostShare()))
	others := lists.Filter(slow, func(l *link) bool { return l != worst })
	for _, l := range others[:min(len(others), maxNamed)] {
		if feedsAnother(l) {
			f.Evidence = append(f.Evidence, l.name(t.job)+" is slow too, or is held up by the next")
		} else {
			f.Evidence = append(f.Evidence, "likewise, "+l.describe(t.job))
		}
	}
	if more := len(others) - maxNamed; more > 0 {
		f.Evidence = append(f.Evidence, "and likewise "+units.Count(more, "more link"))
	}
	f.Advice = []string{
		"the time is lost on the wire: look at the NICs and cables of both ends, and at the switches between",
		adviceTestLinks,
	}

	// A slow link makes its groups slow, and lets some ranks finish before others, by no more than it loses.
	var mostWaited float64
	for _, waits := range t.waitsOf {
		mostWaited = max(mostWaited, waits.beyondLongest())
	}
	explainsWaits := mostWaited <= slow[0].lostShare()*t.duration()
	isSymptom := func(other Finding) bool { return other.Kind == Slow || explainsWaits }
	d.Findings = append(slices.DeleteFunc(d.Findings, isSymptom), f)
	d.Open = slices.DeleteFunc(d.Open, func(q OpenQuestion) bool { return explainsWaits && q.Subject == "the times" })
}

// name names the link within a sentence, by its two ends.
func (l *link) name(job *trace.Job) string {
	end := func(r *trace.Rank) string {
		if job.Unnumbered {
			return r.Process
		}
		return fmt.Sprintf("rank %d on %s", r.Rank, r.Host)
	}
	return fmt.Sprintf("the network link from %s to %s", end(l.from), end(l.to))
}

func (l *link) describe(job *trace.Job) string {
	gigabytesPerSecond := func(micros float64) string { return units.Figure(l.bytes / micros / 1e3) }
	return fmt.Sprintf("%s is slow: it moves %s GB/s, and like links %s GB/s",
		l.name(job), gigabytesPerSecond(l.least), gigabytesPerSecond(l.usual))
}
