package bench

import (
	"maps"
	"slices"
	"time"

	"ncclbench/bench/pattern"
	"ncclbench/results"
	"ncclbench/results/stats"
)

// This file turns the processes' samples into rows. It all runs on process 0.

// row is the operation's row, with nothing measured.
func (o operation) row() results.Row {
	row := results.Row{
		Size:    o.bytes(),
		Count:   o.count,
		Type:    o.typ.Name,
		Op:      o.op.String(),
		Root:    o.root,
		Time:    time.Now(),
		Traffic: o.trafficRecord(),
	}
	if o.opLabel != nil {
		row.Op = *o.opLabel
	}
	return row
}

// combine makes a row of every process's report, and adds it to the run's totals. It also returns the slowest rank's
// time in seconds. size is the sweep's, before rounding.
func (w *sweeper) combine(of series, size int64, reports []rowReport) (row results.Row, slowest float64) {
	o := w.operation(of, w.group.Ranks, size)
	row = o.row()
	var outOfPlace, inPlace []sample
	for _, report := range reports {
		outOfPlace = append(outOfPlace, report.Placements[0])
		inPlace = append(inPlace, report.Placements[1])
		row.Telemetry = append(row.Telemetry, report.Telemetry...)
	}
	row.OutOfPlace = w.combinePlacement(o, size, outOfPlace)
	o.inPlace = true
	row.InPlace = w.combinePlacement(o, size, inPlace)
	slowestUs := max(slices.Max(row.OutOfPlace.RankTimesUs), slices.Max(row.InPlace.RankTimesUs))
	return row, slowestUs / usPerSecond
}

// combinePlacement makes one measurement of a row, and adds it to the run's totals and to its limits.
func (w *sweeper) combinePlacement(o operation, size int64, samples []sample) *results.Measurement {
	m := w.measurement(o, samples)
	if len(w.groupRanks) > 1 {
		m.Groups = w.groupFigures(o, size, samples)
	}
	w.measurements++
	w.end.AvgBusBW += m.BusBW
	w.end.OutOfBounds += w.threadsWithWrongData(samples)

	placement := results.OutOfPlace
	if o.inPlace {
		placement = results.InPlace
	}
	everyRankAlone := len(w.groupRanks) == w.Locals*w.Job.Size()
	movesData := results.MovesData(o.bytes(), placement, everyRankAlone)
	for i := range w.limits {
		w.limits[i].observe(size, m, movesData)
	}
	return m
}

// measurement joins the samples of all processes, or of one group's.
func (s *Session) measurement(o operation, samples []sample) *results.Measurement {
	m := &results.Measurement{Operations: samples[0].Operations}
	var hostUs []float64
	var beside []results.Beside
	for _, one := range samples {
		m.RankTimesUs = append(m.RankTimesUs, one.TimesUs...)
		hostUs = append(hostUs, one.HostUs...)
		beside = append(beside, one.Beside...)
		if one.IterUs != nil {
			m.IterTimesUs = append(m.IterTimesUs, one.IterUs)
		}
		for _, wrong := range one.Wrong {
			m.Wrong += wrong
		}
		m.Mismatches = append(m.Mismatches, one.Mismatches...)
	}
	if s.Config.Kernel != "" {
		m.Mismatches = mostTelling(m.Mismatches)
	}
	m.Mismatches = m.Mismatches[:min(len(m.Mismatches), MostMismatches)]
	if s.Config.Checks == 0 || !o.hasRightAnswer() {
		m.Wrong = results.Unchecked
	}
	// A check that could not have shown a lost rank can fail a measurement, but it cannot clear one.
	if m.Wrong == 0 && o.reduces && pattern.Blind(o.typ, o.op, o.ranks) {
		m.Wrong = results.Unchecked
		m.Operations.Checked = 0
	}
	m.TimeUs = s.average(m.RankTimesUs)
	m.CPUTimeUs = s.average(hostUs)
	m.Beside = CombineBeside(beside, s.average)
	// The repetitions of --precision are times of the whole job, so they do not apply to one group.
	repeats := samples[0].repeats
	if repeats != nil && len(samples) == s.Job.Size() {
		m.TimeUs = stats.Median(repeats)
		m.SamplesUs = repeats
		m.Interval = intervalOf(repeats, s.Config.Precision)
	}
	m.AlgBW, m.BusBW = o.bandwidths(m.TimeUs / usPerSecond)
	return m
}

// average reduces the ranks' times as -a says.
func (s *Session) average(times []float64) float64 {
	switch s.Config.Average {
	case results.AverageRankZero:
		return times[0]
	case results.AverageFastest:
		return slices.Min(times)
	case results.AverageSlowest:
		return slices.Max(times)
	}
	var sum float64
	for _, t := range times {
		sum += t
	}
	return sum / float64(len(times))
}

// groupFigures measures each communicator of a split job by itself. Groups of different sizes round size differently.
func (s *Session) groupFigures(o operation, size int64, samples []sample) (figures []results.GroupFigures) {
	byGroup := map[int][]sample{}
	for process, group := range s.Groups {
		byGroup[group] = append(byGroup[group], samples[process])
	}
	for _, group := range slices.Sorted(maps.Keys(byGroup)) {
		o.ranks = s.groupRanks[group]
		o = o.sized(size)
		m := s.measurement(o, byGroup[group])
		figures = append(figures, results.GroupFigures{
			Group:  group,
			Ranks:  o.ranks,
			Size:   o.bytes(),
			TimeUs: m.TimeUs,
			BusBW:  m.BusBW,
			Wrong:  m.Wrong,
		})
	}
	return figures
}

// threadsWithWrongData is what nccl-tests adds to its count of "out of bounds values" for one measurement.
func (s *Session) threadsWithWrongData(samples []sample) int64 {
	threads := map[int]bool{}
	for process, one := range samples {
		for local, wrong := range one.Wrong {
			if wrong > 0 {
				rank := process*s.Locals + local
				threads[rank/s.Config.GPUs] = true
			}
		}
	}
	return int64(len(threads))
}
