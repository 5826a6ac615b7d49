package locate

import (
	"time"

	"ncclbench/bench"
	"ncclbench/bench/elem"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/results"
	"ncclbench/results/lists"
)

// This file turns what the workers report into the rows of the search. It all runs on process 0.

// rowsOf makes a row for each pair of a round.
func (t *pairTester) rowsOf(round []results.Pair, jobs []workerJob, reports []workerReport) ([]results.Row, error) {
	outcomes := make([][]worker.Outcome, len(jobs))
	measured := make([]results.Row, len(jobs))
	for _, report := range reports {
		outcomes[report.Job] = append(outcomes[report.Job], report.Outcome)
		if report.Row != nil {
			measured[report.Job] = *report.Row
		}
	}
	rows := make([]results.Row, len(round))
	for number, job := range jobs {
		ended := worker.OfJob(outcomes[number])
		first := job.pairs[0]
		switch {
		case ended.Code == run.ExitUsage:
			return nil, bench.Refusal(ended.Text)
		case round[first].Loaded && (!ended.Finished() || measured[number].OutOfPlace == nil):
			return nil, LoadError("it " + faultVerbs[pairOutcome(ended)])
		case round[first].Loaded:
			for group, i := range job.pairs {
				row := shareOf(measured[number], group, len(job.ranks)/len(job.pairs))
				rows[i] = t.rowOf(round[i], row, outcomeOfShare(row))
			}
		default:
			rows[first] = t.rowOf(round[first], measured[number], ended)
		}
	}
	return rows, nil
}

// shareOf cuts from the row of a split job the row that one of its groups would have had as a job of its own.
func shareOf(whole results.Row, group, ranks int) results.Row {
	first := group * ranks
	isOwn := func(rank int) bool { return rank/ranks == group }
	share := func(all *results.Measurement) *results.Measurement {
		if len(all.Groups) == 0 {
			return all // the job had one group
		}
		own := all.Groups[group]
		m := &results.Measurement{
			TimeUs: own.TimeUs, BusBW: own.BusBW, AlgBW: own.BusBW * all.AlgBW / all.BusBW,
			Wrong: own.Wrong, Operations: all.Operations,
			Mismatches: lists.Filter(all.Mismatches, func(found results.Mismatch) bool { return isOwn(found.Rank) }),
		}
		for i := range m.Mismatches {
			m.Mismatches[i].Rank -= first
		}
		return m
	}
	row := whole
	row.OutOfPlace = share(whole.OutOfPlace)
	row.InPlace = share(whole.InPlace)
	row.Telemetry = lists.Filter(whole.Telemetry, func(t results.Telemetry) bool { return isOwn(t.Rank) })
	for i := range row.Telemetry {
		row.Telemetry[i].Rank -= first
	}
	return row
}

// outcomeOfShare is how one pair of a split job ended, if the job finished.
func outcomeOfShare(row results.Row) worker.Outcome {
	if row.OutOfPlace.Wrong > 0 || row.InPlace.Wrong > 0 {
		return worker.Outcome{Code: run.ExitCheckFailed, Text: "the data was wrong while all pairs were sending"}
	}
	return worker.Outcome{}
}

// recordRound writes the rows of a round, and returns the pairs' results.
func (t *pairTester) recordRound(rows []results.Row) ([]Result, error) {
	found := make([]Result, len(rows))
	for i, row := range rows {
		found[i].Outcome = row.Pair.Outcome
		if row.OutOfPlace != nil {
			found[i].BusBW = row.OutOfPlace.BusBW
		}
		t.rows = append(t.rows, row)
		if err := t.process.Outputs.Row(row); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// rowOf turns the row of a pair's own job, which is empty if the job measured nothing, into a row of the search.
func (t *pairTester) rowOf(pair results.Pair, row results.Row, ended worker.Outcome) results.Row {
	pair.Outcome = pairOutcome(ended)
	if ended.Code != run.ExitOK {
		pair.Detail = ended.Headline()
	}
	if row.OutOfPlace == nil {
		float := elem.Float32
		count := t.options.Size / float.Size
		row = results.Row{Size: count * float.Size, Count: count, Type: float.Name, Op: "sum", Root: -1}
		row.Time = time.Now()
	}
	// The pair's job numbers its ranks from 0, and the record numbers them as the whole job does.
	ranks := t.ranksOf(pair)
	for _, m := range row.Placements {
		m.RankTimesUs = nil
		for i := range m.Mismatches {
			m.Mismatches[i].Rank = ranks[m.Mismatches[i].Rank]
		}
	}
	for i := range row.Telemetry {
		if pair.Loaded { // a job of one pair has been told the numbers
			row.Telemetry[i].Rank = ranks[row.Telemetry[i].Rank]
		}
	}
	if t.record.Context.SharedGPU {
		for i := range row.Telemetry {
			row.Telemetry[i].OtherProcesses = 0 // they are the other pairs
		}
	}
	row.Pair = &pair
	return row
}

func pairOutcome(ended worker.Outcome) string {
	switch {
	case ended.Code == run.ExitOK:
		return results.PairOK
	case ended.Code == run.ExitCheckFailed:
		return results.PairCorrupt
	case ended.Kind == launcher.Deadline:
		return results.PairHung
	case ended.Kind == launcher.Error:
		return results.PairFailed
	}
	return results.PairCrashed
}
