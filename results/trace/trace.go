// Package trace reads what a real job recorded of its communication.
//
// Five kinds of trace are files, which KindOf recognises and Parse reads: the recordings of ncclbench's own plugin
// (recorded.go), Flight Recorder dumps (dump.go, as JSON or as a pickle), PyTorch's profiles (profile.go), NCCL's RAS
// reports (ras.go) and the output of NVIDIA's Inspector (inspector.go). Two kinds are lines of the job's logs: NCCL's
// log of its calls (calls.go) and the messages of PyTorch's watchdog (watchdog.go).
//
// A Set joins all files and lines of one job, and makes a Job of each kind: every rank's operations, in order.
// It keeps the attempts of a restarted job apart (attempts.go, recorded_jobs.go).
// Job.Matches lines up each collective across its ranks, and package stepfind finds the part that repeats.
package trace

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ncclbench/results"
)

// A Kind is one way in which a job is recorded. Its value is what messages call it.
type Kind string

// The kinds of trace.
const (
	Recording Kind = "recording"
	Dump      Kind = "Flight Recorder dump"
	Profile   Kind = "profile"
	CallLog   Kind = "log of NCCL's calls"
	RAS       Kind = "RAS report"
	Watchdog  Kind = "watchdog's log"

	// Inspector is the output of NVIDIA's profiler plugin of that name (inspector.go).
	Inspector Kind = "Inspector log"
)

// MaxRanks bounds every rank's number and every group's size.
const MaxRanks = 1 << 20

// Unknown stands for a rank, a peer or a count that was not recorded.
const Unknown = -1

// A Job is all of a job's traces of one kind.
type Job struct {
	Kind Kind
	// Ranks has the traced ranks by their numbers.
	Ranks map[int]*Rank
	// Size counts the job's ranks, traced or not, as far as the traces tell.
	Size int
	// Unnumbered says that the job's own numbers for its ranks are not known. The numbers here are then made up,
	// and only Rank.Process names a rank for people.
	Unnumbered bool
	// GroupsAssumed says that the traces do not name their groups, so that every call is taken for one of all ranks.
	GroupsAssumed bool
	// OtherSteps is a sentence on what is left out because the ranks profiled different steps, or is empty.
	OtherSteps string
	// Inspection is set for the kind Inspector.
	Inspection *Inspection

	groups map[groupKey]*Group
	// isExecuted marks the result of Executed.
	isExecuted bool
}

// Sorted returns the traced ranks in order.
func (j *Job) Sorted() []*Rank {
	var ranks []*Rank
	for _, number := range slices.Sorted(maps.Keys(j.Ranks)) {
		ranks = append(ranks, j.Ranks[number])
	}
	return ranks
}

// Untraced returns the ranks of which there is no trace, in order.
func (j *Job) Untraced() []int {
	var ranks []int
	for rank := range j.Size {
		if j.Ranks[rank] == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// HasStatelessGroup reports whether any of the job's groups is Stateless.
func (j *Job) HasStatelessGroup() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(j.groups)), func(g *Group) bool { return g.Stateless })
}

// A Rank is one rank's trace.
type Rank struct {
	Rank int
	// File is where the trace was read, and Process says who wrote it, if that is known.
	File, Process string
	Ops           []Op
	// Host is set by recordings and by Inspector.
	Host string
	// FromStart says that Ops begin with the rank's first operation, which a ring buffer may have lost.
	FromStart bool
	// Unbroken is the index in Ops just after the last operation that is known to be lost, or 0 if none is.
	Unbroken int
	// Enqueued has the last sequence number of each group, by Call.LocalGroupID. Only dumps have it.
	Enqueued map[int]int64
	// Waited is how long an unfinished operation had lasted when the dump was taken, or 0 if that is not known.
	// TimedOut says that one had outlasted its timeout.
	Waited   time.Duration
	TimedOut bool
	// Steps holds the index in Ops of the first operation of each step that the profiler marked.
	Steps []int
	// Silence is set for a rank that RAS knows of but could not reach. It completes a sentence about the rank.
	Silence string
	// Recorded is set for the kind Recording.
	Recorded *Recorded

	// stepNumbers has the profiler's numbers of the marked steps, in order.
	stepNumbers []int64
}

// A Group is one of PyTorch's process groups, or one of NCCL's communicators.
type Group struct {
	Name, Description string
	// Ranks are the job's numbers for the members, some of which may be Unknown. It is nil if even their count is
	// not known.
	Ranks []int
	// Nodes counts the members' hosts as NCCL sees them, or is 0 if that is not known.
	Nodes int
	// Stateless says that the group's library, which is Gloo, records only that an operation has ended, and not
	// whether it finished or timed out.
	Stateless bool
	// Ambiguous says that the group's calls cannot be matched: the traces cannot tell it from another group, or they
	// are of different steps.
	Ambiguous bool
	// ReplayOf is nil, unless this group holds the collectives that a communicator's graphs replay. It is then the
	// group of that communicator's own calls.
	ReplayOf *Group
}

// A groupKey tells groups apart. The name is not enough: some versions of PyTorch give sibling groups one name.
type groupKey struct{ name, members string }

// The descriptions of groups that mean something here.
const (
	// defaultGroup is PyTorch's description of its group of all ranks.
	defaultGroup = "default_pg"
	// undescribed is PyTorch's description of a group to which the program gave none.
	undescribed = "undefined"
	// communicator is our description of a group that NCCL names, rather than PyTorch.
	communicator = "communicator"
)

// assumedGroupName names the group of all calls in a profile that does not name its groups.
const assumedGroupName = "assumed"

// IsDefault reports whether the group is PyTorch's group of all ranks.
func (g *Group) IsDefault() bool { return g.Description == defaultGroup }

// String names the group within a sentence.
func (g *Group) String() string {
	name := "group " + g.Name
	switch {
	case g.ReplayOf != nil:
		return "the graphs of " + g.ReplayOf.String()
	case g.IsDefault():
		return "the default group"
	case g.Name == "":
		return "a group that the log does not name"
	case g.Description == communicator:
		name = "communicator " + g.Name
	case g.Description != "" && g.Description != undescribed:
		name += fmt.Sprintf(" %q", g.Description)
	}
	return results.MaskSecrets(name)
}

// Member gives the job's number for a rank within the group, or Unknown.
func (g *Group) Member(groupRank int) int {
	if groupRank < 0 || groupRank >= len(g.Ranks) {
		return Unknown
	}
	return g.Ranks[groupRank]
}
