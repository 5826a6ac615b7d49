package burn

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/results"
	"ncclbench/results/lists"
)

// mostErrors bounds how many wrong results a burn locates. All are counted.
const mostErrors = 100

// findings are what one process saw in a round.
type findings struct {
	// Wrong lists the operations with wrong results, by their place in the round, once for each rank.
	Wrong []int `json:",omitempty"`
	// Elements counts the wrong elements.
	Elements int64 `json:",omitempty"`
	// Errors locates the first mostErrors wrong results.
	Errors []results.BurnError `json:",omitempty"`
	// Ranks lists those that had errors, and Common the traits that all the errors share.
	Ranks  []int    `json:",omitempty"`
	Common []string `json:",omitempty"`
	// Digests has, for each order-dependent sum in turn, the digest of each local rank's output.
	Digests   [][]uint64          `json:",omitempty"`
	Telemetry []results.Telemetry `json:",omitempty"`
}

// findingsOf sums up the outcomes of a round's operations, in a process whose ranks start at firstRank.
func findingsOf(r *round, outcomes []backend.Outcome, firstRank int) (f findings) {
	for i := range r.operations {
		o := &r.operations[i]
		var digests []uint64
		for local, verdict := range outcomes[i].Verdicts {
			if o.OrderDependent {
				digests = append(digests, verdict.Digest)
			}
			if verdict.Wrong > 0 {
				mismatch := o.Scripts[local].Mismatch(firstRank+local, verdict)
				f.addError(i, errorOf(o, outcomes[i].Chosen, mismatch))
			}
		}
		if o.OrderDependent {
			f.Digests = append(f.Digests, digests)
		}
	}
	return f
}

// digestsOf gathers every rank's result of one of a round's order-dependent sums. groups names each process's
// communicator.
func digestsOf(all []findings, sum int, groups []int) (digests []bench.Digest) {
	for process, f := range all {
		for _, hash := range f.Digests[sum] {
			digests = append(digests, bench.Digest{Rank: len(digests), Group: groups[process], Hash: hash})
		}
	}
	return digests
}

// addError counts one rank's wrong result of the operation at a place in the round.
func (f *findings) addError(place int, e results.BurnError) {
	f.Common = sharedTraits(f.Common, traitsOf(e), f.Wrong == nil)
	f.Wrong = append(f.Wrong, place)
	f.Elements += e.Wrong
	f.Ranks = lists.AppendNew(f.Ranks, e.Rank)
	if len(f.Errors) < mostErrors {
		f.Errors = append(f.Errors, e)
	}
}

// delayedBatches has the Batch on record for a burst with each kind of delay.
var delayedBatches = map[backend.DelayKind]string{backend.Late: results.LateBatch, backend.Slowed: results.SlowedBatch}

// errorOf adds to a mismatch what is known of its operation. Process 0 adds the host and the GPU later.
func errorOf(o *operation, chosen backend.Choices, mismatch results.Mismatch) results.BurnError {
	mismatch.Operation = int64(o.number)
	mismatch.Batch = delayedBatches[o.delay]
	e := results.BurnError{
		Mismatch:   mismatch,
		Burst:      o.burst,
		Collective: o.Collective,
		Size:       o.Bytes,
		Type:       o.Type.Name,
		InPlace:    o.InPlace,
		Grouped:    o.grouped,
		Graph:      o.graph,
	}
	if o.Reduces {
		e.Op = o.Op.String()
	}
	e.Algorithm, e.Protocol = soleChoice(chosen)
	return e
}

// soleChoice names the only algorithm and protocol in a set. Both are empty if the set has several, or none.
func soleChoice(choices backend.Choices) (algorithm, protocol string) {
	if bits.OnesCount64(uint64(choices)) == 1 {
		for algorithm, protocol := range choices.All {
			return algorithm, protocol
		}
	}
	return "", ""
}

// traitsOf lists what an error may have in common with others, apart from its rank.
func traitsOf(e results.BurnError) (traits []string) {
	addIf := func(holds bool, trait string) {
		if holds {
			traits = append(traits, trait)
		}
	}
	var flipped uint64
	_, err := fmt.Sscan(e.Flipped, &flipped)
	addIf(err == nil && bits.OnesCount64(flipped) == 1, fmt.Sprint("bit ", bits.TrailingZeros64(flipped)))
	addIf(e.Algorithm != "", "algorithm "+e.Algorithm)
	addIf(e.Protocol != "", "protocol "+e.Protocol)
	traits = append(traits, "collective "+e.Collective, "type "+e.Type)
	addIf(e.Op != "", "reduction "+e.Op)
	addIf(e.Region != bench.RegionOutput, "the "+e.Region)
	addIf(e.InPlace, "in place")
	addIf(e.Grouped, "in a group")
	addIf(e.Graph, "in a graph")
	addIf(e.Delay() != "", strings.TrimPrefix(e.Delay(), ", "))
	return traits
}

// sharedTraits narrows what earlier errors have in common to what later ones have too. isFirst says that there are no
// earlier errors, which an empty list cannot say.
func sharedTraits(earlier, later []string, isFirst bool) []string {
	if isFirst {
		return later
	}
	return slices.DeleteFunc(earlier, func(trait string) bool { return !slices.Contains(later, trait) })
}

// traitsOfAll lists the traits that every kind of operation in a mix has. Errors share those by necessity.
func traitsOfAll(kinds []bench.Request) (traits []string) {
	for i, kind := range kinds {
		o := &operation{Plan: bench.Plan{Request: kind}}
		e := errorOf(o, 0, results.Mismatch{Region: bench.RegionOutput})
		traits = sharedTraits(traits, traitsOf(e), i == 0)
	}
	return traits
}
