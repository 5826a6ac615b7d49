package source

import (
	"errors"
	"fmt"
	"slices"

	"ncclbench/results/trace"
	"ncclbench/results/trace/recording"
	"ncclbench/results/trace/stepfind"
	"ncclbench/results/units"
)

// A recording has every call with its type, root, peer and group. What it may lack is the replays of CUDA graphs.

// adviceReplays says how to record a job that trace.Job.HidesReplays, so that its replays are followed.
func adviceReplays(job *trace.Job) string {
	r := job.Sorted()[0].Recorded
	if r.SharesRanks {
		return "record the job with one rank in each process, and " + recording.AfterCapture.Cure()
	}
	for _, m := range r.Comms {
		if r.Level == recording.Replays && m.Blind.Cure() != "" {
			return "record the job with " + m.Blind.Cure()
		}
	}
	return "record the job with " + recording.AfterCapture.Cure()
}

// executedOf gives what a recorded job's GPUs ran, with only those times that are whole.
func executedOf(recorded *trace.Job) *trace.Job {
	job := recorded.Executed()
	job.MendEarlyEnds()
	for _, r := range job.Ranks {
		for i := range r.Ops {
			if r.Ops[i].EndsEarly {
				r.Ops[i].Micros = 0
			}
		}
	}
	return job
}

// checkRecorded refuses a recording, as executedOf gives it, that lacks ranks or the calls of its graphs.
func checkRecorded(job *trace.Job) error {
	checked := map[*trace.Group]bool{}
	hidesReplays, isWhole := job.HidesReplays(), job.Untraced() == nil
	for _, r := range job.Sorted() {
		var captures int64
		for _, m := range r.Recorded.Comms {
			captures += m.Captures
		}
		for _, op := range r.Ops {
			if isWhole && !checked[op.Group] && slices.Contains(op.Group.Ranks, trace.Unknown) {
				return fmt.Errorf("it lacks some ranks of %v\ngather the folder from every host", op.Group)
			}
			checked[op.Group] = true
			if op.State != trace.Captured {
				continue
			}
			captures--
			if op.IsPointToPoint() && op.Peer == trace.Unknown {
				return errors.New("NCCL names the peer of a send or a receive in a CUDA graph only when the graph is " +
					"replayed\n" + adviceReplays(job))
			}
		}
		if hidesReplays && captures > 0 {
			return fmt.Errorf("the job has CUDA graphs whose replays are not followed, and rank %d's ring has lost %s\n%s",
				r.Rank, units.Count(captures, "captured call"), adviceReplays(job))
		}
	}
	return nil
}

// stepOfGraphs gives the meetings that stand for a step of a job whose replays are not followed: each captured call
// once, and then one repetition of the calls that follow the last capture. It also says which those are.
func (c *converter) stepOfGraphs() (chosen []int, name string, err error) {
	for i, m := range c.meetings {
		if c.lastOp(m, m.parts[0].rank).State == trace.Captured {
			chosen = append(chosen, i)
		}
	}
	if chosen == nil {
		return nil, "", errors.New("the ranks' graphs have no operation in common\n" + adviceReplays(c.job))
	}
	later := *c.ranks[0]
	offset := 0
	for _, m := range c.meetings[:chosen[len(chosen)-1]+1] {
		if own := m.partOf(later.Rank); own != nil {
			offset = max(offset, own.indexes[0]+1)
		}
	}
	later.Ops = later.Ops[offset:]
	found, err := stepfind.Find(&later, false)
	if err != nil {
		return nil, "", fmt.Errorf("between the replays of its graphs, %w\n%s", err, adviceReplays(c.job))
	}
	if found.Repetitions == 0 {
		return chosen, "the captured calls", nil
	}
	first, end := c.window(stepfind.Span{First: offset + found.First, End: offset + found.End})
	name = "the captured calls, and " + nameRepetition(found) + " of those after them,"
	return append(chosen, indexes(first, end)...), name, nil
}

// notesOnRecording say what a step assumes where NCCL has shown the recorder too little.
func (c *converter) notesOnRecording() (notes []string) {
	hasTransfers, hasReplays, seesCalls := false, false, true
	for _, r := range c.ranks {
		seesCalls = seesCalls && r.Recorded.SeesCalls()
		for _, op := range r.Ops {
			hasTransfers = hasTransfers || op.IsPointToPoint()
			hasReplays = hasReplays || op.Replayed
		}
	}
	if hasTransfers {
		notes = append(notes, "NCCL shows a plugin an all-to-all, a gather or a scatter as its sends and receives, "+
			"and so it is replayed.")
	}
	if c.job.HidesReplays() {
		notes = append(notes, "The recording does not show which CUDA graphs were replayed, or how often, so each "+
			"captured call counts once. To have the real mix, "+adviceReplays(c.job)+".")
	} else if hasReplays {
		notes = append(notes, "The calls of CUDA graphs count each time that they ran, and are replayed as plain calls "+
			"unless you add -G.")
	}
	if !seesCalls {
		notes = append(notes, "NCCL 2.27 shows all-gathers and broadcasts in bytes, as int8, and a group's calls in an "+
			"order of its own. It may not show the replays of CUDA graphs.")
	}
	return notes
}
