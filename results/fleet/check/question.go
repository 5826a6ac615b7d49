package check

import (
	"cmp"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
)

// A Question is what the user wants to know of some runs. The zero value asks whether they are normal for their
// hardware.
type Question struct {
	// Limits are those that Open found, or nil if the user named none.
	Limits Choice
	// NICs are the network cards of each host. They replace what the runs tell of theirs. Zero means not given.
	NICs NICs
	// NetworkIsTested says that the caller has tested every NIC by other means, so that a ring's figure is enough.
	NetworkIsTested bool
	// Where has the conditions that chose the runs. A limit that they rule out is no part of the question.
	Where []fleet.Condition
	// Advice is for a caller whose flags are not those of "ncclbench check". The zero value names those.
	Advice Advice
}

// Advice is what the claims of a Question tell the user to do, where that takes a flag.
type Advice struct {
	// GiveNICs is for a network of unknown rate, and SweepFurther for a sweep that ends too early.
	GiveNICs, SweepFurther string
	// RunLikeOthers is for a host that lacks a run which the others have.
	RunLikeOthers string
}

var ownAdvice = Advice{
	GiveNICs:      "give the NICs of a host, as in --nics 8x400",
	SweepFurther:  "sweep to larger sizes, as with -e 8G -f 2",
	RunLikeOthers: "run that too, or leave the host out with --where",
}

// Answer judges the runs. Without limits, it is undecided unless some run measured the links between GPUs.
func (q Question) Answer(runs *fleet.Fleet) *answer.Answer { return q.judge(runs).answer() }

// Claims judges the runs as Answer does, for a caller that has a wider question about each host. The Subject of a claim
// is the run's hosts, joined by commas, or its file if it names none. The Group is the collective.
//
// With one rank, shared GPUs or the CPU backend, the bandwidth and the curve are not asked. Hosts are still set against
// each other.
func (q Question) Claims(runs *fleet.Fleet) []answer.Claim {
	var claims []answer.Claim
	for _, c := range q.judge(runs).Checks {
		claim := c.claim()
		claim.Subject = subjectOf(c.run)
		claims = append(claims, claim)
	}
	return claims
}

func subjectOf(r *fleet.Run) string { return cmp.Or(r.Facts["host"], r.File) }

// judge makes every check of the question.
func (q Question) judge(given *fleet.Fleet) *report {
	runs := withLoggedFacts(given)
	r := &report{byLimits: q.Limits != nil, Notes: runs.Notes(), Checks: []Check{}}
	choice := q.Limits
	if choice == nil {
		choice = fitting
	}
	var limits []Limit
	limits, r.Source = choice.Where(runs, q.Where)
	r.Limits = Outcomes(runs, limits)
	r.accountFor(runs)

	var sweeps []*sweep
	for _, run := range runs.Runs {
		r.Checks = append(r.Checks, checkFinished(run))
		if !run.Faulty() {
			sweeps = append(sweeps, sweepsOf(run)...)
		}
	}
	advice := cmp.Or(q.Advice, ownAdvice)
	for _, s := range sweeps {
		s.advice = advice
	}
	for i, bandwidth := range q.checkBandwidths(sweeps) {
		switch s := sweeps[i]; {
		case !r.byLimits:
			r.Checks = append(r.Checks, bandwidth, s.checkCurve())
		case s.isImpossible: // no floor can clear a figure that was not really measured
			r.Checks = append(r.Checks, bandwidth)
		}
	}
	if !r.byLimits {
		r.Checks = append(r.Checks, checkPeers(sweeps)...)
		r.Checks = append(r.Checks, checkMissing(sweeps, advice)...)
	}
	r.Checks = append(r.Checks, checkLimits(runs.Runs, r.Limits)...)
	r.Checks = append(r.Checks, checkFloorsAge(r.Limits, limits)...)
	if q.NICs != (NICs{}) && !usesNetwork(runs.Runs) {
		r.Notes = append(r.Notes, "--nics has no effect, as no run is on several hosts.")
	}
	return r
}
