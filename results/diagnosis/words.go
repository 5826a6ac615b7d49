package diagnosis

import (
	"fmt"
	"strings"

	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// A sentence names so many groups or processes, or so many ranges of ranks, and counts the rest.
const (
	maxNamed      = 3
	maxRankRanges = 12
)

// nameRanks names ranks within a sentence: by their numbers, or by their processes if the numbers are made up.
func nameRanks(job *trace.Job, ranks ...int) string {
	if !job.Unnumbered {
		return abridgeRanks(ranks)
	}
	var processes []string
	for _, rank := range ranks {
		if r := job.Ranks[rank]; r != nil {
			processes = append(processes, r.Process)
		} else {
			processes = append(processes, "an unknown process")
		}
	}
	return units.Abridge(processes, maxNamed)
}

// abridgeRanks names ranks by their numbers, and counts those past the first few ranges.
func abridgeRanks(ranks []int) string {
	return units.Abridge(strings.Split(units.RankList(ranks), ", "), maxRankRanges)
}

// nameOp names an operation within a sentence: "all_reduce #5 of the default group".
func nameOp(op trace.Op) string {
	switch {
	case op.Group.Name == "":
		return fmt.Sprintf("%s #%d", op.Verb, op.Seq)
	case !op.IsCollective():
		return fmt.Sprintf("a %v in %v", op.Call, op.Group)
	}
	return fmt.Sprintf("%s #%d of %v", op.Verb, op.Seq, op.Group)
}

// atSite ends a sentence with the line of code that made a call: ", at train.py:21 in step". It may be empty.
func atSite(op trace.Op) string {
	if op.Site == "" {
		return ""
	}
	return ", at " + op.Site
}

// byCount chooses the singular or the plural of a word.
func byCount(count int, singular, plural string) string {
	if count == 1 {
		return singular
	}
	return plural
}

// plural names a job's traces of one kind. A job has a dump or a profile for each rank, but one log or report.
func plural(kind trace.Kind) string {
	if kind == trace.Dump || kind == trace.Profile || kind == trace.Inspector || kind == trace.Recording {
		return string(kind) + "s"
	}
	return string(kind)
}

// The advice of the findings about hangs.
const (
	adviceGetDumps = "to know for sure next time, set TORCH_FR_BUFFER_SIZE=2000 TORCH_NCCL_DUMP_ON_TIMEOUT=1 " +
		"TORCH_FR_DUMP_TEMP_FILE=FOLDER/rank_, and explain that folder"
	adviceLocate = `test the GPUs and links of these ranks with "ncclbench locate", ` +
		"and look for Xid lines in their hosts' dmesg"
	adviceStillLoading = "this early in a job, a rank may still be loading or compiling: " +
		"raise the timeout of init_process_group"
	adviceUnreachable = "a first collective also hangs where GPUs or hosts cannot reach each other: " +
		"if NCCL_P2P_DISABLE=1 cures it, turn off ACS or boot with iommu=pt; " +
		"between hosts, check NCCL_SOCKET_IFNAME and the firewall, and try NCCL_IB_DISABLE=1"
	adviceSkippedCall = "usually one rank skips a call, as with uneven batches or code for rank 0 alone, " +
		"or is busy saving or evaluating for longer than the timeout"
	adviceGiveAllRanks = "give the logs or dumps of all ranks: " +
		"the one that shows no timeout is the one that the others wait for"
	adviceEndOfLog    = "look at the end of its log, and for the out-of-memory killer in its host's dmesg"
	adviceStuckKernel = "an earlier kernel on that GPU does not end: " +
		"look for an endless loop in it, and for Xid lines in the host's dmesg"
	adviceOnlyCounts  = "counts of calls do not show a rank that waits to send or receive"
	adviceOtherPlaces = "or else the ranks reached it from different places in the program, as with uneven batches; " +
		"if so, the job stops at the same step on other hosts too"
	adviceSameOrder = "make the ranks that groups share use those groups in the same order, " +
		"and put sends and receives that cross into one batch"
)
