package results

import (
	"fmt"
	"strings"

	"ncclbench/results/units"
)

// BurnName is the Collective of a burn: a soak test in which every operation of
// a mix is checked. Its rows are stretches of time rather than sizes.
const BurnName = "burn"

// A Burn says what a burn's mix was drawn from.
type Burn struct {
	Seed        int64    `json:"seed"`
	Collectives []string `json:"collectives"`
	Types       []string `json:"types"`
	Ops         []string `json:"redops"`
	Repeatable  bool     `json:"repeatable,omitempty"`
	// ComparesRanks says that the mix has all-reduces whose sums round, and whose ranks must get the same bits.
	ComparesRanks bool `json:"compares_ranks,omitempty"`
	// DataOnly says that the burn was not asked to reach every collective and algorithm.
	DataOnly bool `json:"data_only,omitempty"`
	// NoGraphs says why a burn on GPUs could run no CUDA graph. It is empty if it could.
	NoGraphs string `json:"no_graphs,omitempty"`
	// TooSmall names those of the Collectives that hold no element at any size of the mix.
	TooSmall []string `json:"too_small,omitempty"`
	// Burst is set if that one was run over and over.
	Burst *int `json:"burst,omitempty"`
	// Command runs the same mix again.
	Command string `json:"command,omitempty"`
	// Overlap is a timed batch beside the load of Settings.Beside, made before the burn.
	Overlap *Row `json:"overlap,omitempty"`
}

// A Stretch is one row of a burn. The row's OutOfPlace has its operations of both
// placements: their number, mean time, bandwidth and wrong elements.
type Stretch struct {
	Seconds float64 `json:"seconds"`
	// Bytes adds up the sizes of the operations that were checked.
	Bytes           int64 `json:"bytes"`
	WrongOperations int64 `json:"wrong_operations"`
	// Errors locates wrong results, until the burn has located a hundred.
	Errors []BurnError `json:"errors,omitempty"`
	// The rest tells of the whole burn so far. Common is what all its errors share, and Divergence is the first.
	Paths      []Path      `json:"paths,omitempty"`
	Common     []string    `json:"common,omitempty"`
	Divergence *Divergence `json:"divergence,omitempty"`
}

// A Divergence is an all-reduce whose ranks got different bits from a sum that rounds.
type Divergence struct {
	Burst int    `json:"burst"`
	Size  int64  `json:"size"`
	Type  string `json:"type"`
	// Outvoted lists the ranks that differed from most of the others. It is empty if there was no majority.
	Outvoted []int `json:"outvoted,omitempty"`
}

// A Path is one way in which NCCL runs a collective. One with no operations was offered, and not reached.
type Path struct {
	Collective string `json:"collective"`
	// Algorithm and Protocol are empty where there was no choice, or it is not known.
	Algorithm  string `json:"algorithm,omitempty"`
	Protocol   string `json:"protocol,omitempty"`
	Operations int64  `json:"operations"`
	Wrong      int64  `json:"wrong"`
	// OfferedForSums says that NCCL offered the path for a sum that rounds. Some are only for other types.
	OfferedForSums bool `json:"offered_for_sums,omitempty"`
	// Repeats counts the sums that round and had been run before. Of those, RepeatsDiffer had another result.
	Repeats       int64 `json:"repeats,omitempty"`
	RepeatsDiffer int64 `json:"repeats_differ,omitempty"`
	// RanksCompared counts the all-reduces whose sums round. In RanksDiffer of them the ranks disagreed.
	RanksCompared int64 `json:"ranks_compared,omitempty"`
	RanksDiffer   int64 `json:"ranks_differ,omitempty"`
}

// String is "all_reduce RING/LL".
func (p Path) String() string {
	return strings.TrimSuffix(p.Collective+" "+p.Algorithm+"/"+p.Protocol, " /")
}

// A BurnError is one rank's wrong result of one operation. The Mismatch's Operation counts within the burst.
type BurnError struct {
	Mismatch
	Host       string `json:"host"`
	Device     int    `json:"device"`
	Burst      int    `json:"burst"`
	Collective string `json:"collective"`
	Size       int64  `json:"size"`
	Type       string `json:"type"`
	// Op is empty where nothing is reduced.
	Op        string `json:"redop,omitempty"`
	InPlace   bool   `json:"in_place,omitempty"`
	Grouped   bool   `json:"grouped,omitempty"`
	Graph     bool   `json:"graph,omitempty"`
	Algorithm string `json:"algorithm,omitempty"`
	Protocol  string `json:"protocol,omitempty"`
}

// Where names the rank, and the operation with all that shaped it.
func (e BurnError) Where() string {
	text := strings.TrimSpace(fmt.Sprintf("rank %d on %s (GPU %d) after %s of %d B, %s %s",
		e.Rank, e.Host, e.Device, e.Collective, e.Size, e.Type, e.Op))
	add := func(holds bool, fact string) {
		if holds {
			text += ", " + fact
		}
	}
	add(e.InPlace, "in place")
	add(e.Grouped, "in a group")
	add(e.Graph, "in a graph")
	text += e.Delay()
	add(e.Algorithm != "", "by "+e.Algorithm+"/"+e.Protocol)
	return text
}

// Delay is ", with one rank starting late" or the like, or empty if no rank of the burst was delayed.
func (e BurnError) Delay() string {
	if e.Suggests() == "" {
		return ""
	}
	return e.Origin()
}

// What tells of the wrong data.
func (e BurnError) What() string {
	return fmt.Sprintf("%s: flipped bits %s (%s, in operation %d of burst %d)",
		e.Element(), e.Flipped, units.Count(e.Wrong, "wrong element"), e.Operation, e.Burst)
}
