package burn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/backend"
	"ncclbench/results"
	"ncclbench/results/units"
)

const (
	// A long burn's time is cut into about mostRows stretches, so that no memory grows with the time. A short burn has
	// at least fewestRows. A newly located error also ends a stretch.
	mostRows   = 60
	fewestRows = 15
	// firstStretch is the longest that the first stretch lasts.
	firstStretch = 5 * time.Second
	// afterDivergence is how long a burn goes on once its ranks have disagreed. That shows which algorithms do so, and
	// whether exact data goes wrong too, in which the wrong element can be found.
	afterDivergence = 5 * time.Second
)

// stretchLength is how long a stretch lasts that begins some time into a burn. A long burn's first stretches double
// in length, because a process 0 that is killed outright can keep only the rows that it has written.
func stretchLength(duration, begins time.Duration) time.Duration {
	usual := max(duration/mostRows, min(duration/fewestRows, firstStretch))
	return min(usual, max(firstStretch, begins))
}

// A tally adds up the job's rounds on process 0, and writes a row for each stretch of time.
type tally struct {
	burn  *burner
	ranks []results.Rank
	began time.Time

	// These are of the whole burn so far.
	total    totals
	coverage coverage
	rows     int
	// located counts the errors that rows describe.
	located int
	// wrongRanks has the host of each rank that had errors, and common the traits that all errors share.
	wrongRanks map[int]string
	common     []string
	// divergence is the first sum on which the ranks disagreed, or nil, and diverged is when it was found.
	divergence *results.Divergence
	diverged   time.Time
	// hasSlowed says that some burst has had a rank slowed down.
	hasSlowed bool

	// These are of the open stretch, which began at since.
	since     time.Time
	open      totals
	errors    []results.BurnError
	telemetry map[int]results.Telemetry
}

// totals count the operations of some time.
type totals struct {
	results.Operations
	// bytes adds up the sizes of the checked operations.
	bytes                          int64
	wrongOperations, wrongElements int64
	// algGB and busGB give the two bandwidths when they are divided by the time.
	algGB, busGB float64
}

func (t *totals) count(o *operation, checked, wrong bool) {
	t.Ran++
	t.algGB += o.AlgGB
	t.busGB += o.BusGB
	if checked {
		t.Checked++
		t.bytes += o.Bytes
	}
	if wrong {
		t.wrongOperations++
	}
}

func newTally(b *burner) *tally {
	now := time.Now()
	return &tally{
		burn:       b,
		began:      now,
		since:      now,
		coverage:   newCoverage(),
		wrongRanks: map[int]string{},
		telemetry:  map[int]results.Telemetry{},
	}
}

// addWrongBatch counts a timed batch that had wrong data as one wrong operation.
func (t *tally) addWrongBatch() {
	t.open.count(&operation{}, true, true)
	t.total.count(&operation{}, true, true)
}

// add counts a round, writes a row if one is due, and says whether the burn is over. outcomes are process 0's own, and
// all has every process's findings.
func (t *tally) add(r *round, outcomes []backend.Outcome, all []findings) (stop bool, err error) {
	wrong := t.addFindings(all)
	t.addOperations(r, outcomes, all, wrong)
	isSlowed := func(o operation) bool { return o.delay == backend.Slowed }
	t.hasSlowed = t.hasSlowed || slices.ContainsFunc(r.operations, isSlowed)
	row := t.openRow()
	t.burn.Hold(func() []results.Row { return []results.Row{row} })

	spent := time.Since(t.began)
	duration := t.burn.Config.Duration()
	t.burn.Observer.Advanced(t.status(), float64(spent)/float64(duration), max(0, duration-spent))
	hasFailed := len(wrong) > 0 || t.divergence != nil && time.Since(t.diverged) >= afterDivergence
	if spent >= duration || hasFailed && !t.burn.options.KeepGoing {
		return true, nil
	}
	// The last stretch takes in what would be a short one after it.
	length := stretchLength(duration, t.since.Sub(t.began))
	isFull := time.Since(t.since) >= length && duration-spent >= length/2
	if t.errors != nil || isFull {
		return false, t.writeRow()
	}
	return false, nil
}

// status is the line of progress. Its bandwidth is that of the open stretch.
func (t *tally) status() string {
	busBW := t.open.busGB / time.Since(t.since).Seconds()
	return fmt.Sprintf("%s and %s checked, %s GB/s, %d wrong", units.Count(t.total.Checked, "operation"),
		units.Bytes(t.total.bytes), units.Figure(busBW), t.total.wrongOperations)
}

// addOperations counts each operation of a round. wrong has the places in the round of those with wrong results.
func (t *tally) addOperations(r *round, outcomes []backend.Outcome, all []findings, wrong map[int]bool) {
	var sums int // the order-dependent ones so far
	for i := range r.operations {
		o := &r.operations[i]
		key := t.coverage.pathTaken(o, outcomes[i])
		// An operation of no bytes, or with a blind check, has shown nothing unless it did harm.
		checked := !o.OrderDependent && (o.Bytes > 0 && !o.Blind || wrong[i])
		if checked {
			t.coverage.path(key).Operations++
		}
		if wrong[i] {
			t.coverage.path(key).Wrong++
		}
		if o.OrderDependent {
			t.addSum(key, o, digestsOf(all, sums, t.burn.Groups))
			sums++
		}
		t.open.count(o, checked, wrong[i])
		t.total.count(o, checked, wrong[i])
	}
}

// addSum compares the results of an order-dependent sum that has taken a path.
func (t *tally) addSum(key pathKey, o *operation, digests []bench.Digest) {
	if o.Bytes == 0 {
		return
	}
	if t.burn.options.Repeatable {
		t.coverage.compareRepeat(sumKey{pathKey: key, typ: o.Type.Name, bytes: o.Bytes}, digests)
	}
	// Only an all-reduce gives several ranks the same sum.
	if o.Collective != results.AllReduce.Name || t.burn.mix.sharedSums == nil {
		return
	}
	if divergence := t.coverage.compareRanks(key, o, digests); divergence != nil && t.divergence == nil {
		t.divergence = divergence
		t.diverged = time.Now()
	}
}

// addFindings takes the processes' errors and telemetry. It returns the places in the round of the operations that
// had wrong results.
func (t *tally) addFindings(all []findings) (wrong map[int]bool) {
	wrong = map[int]bool{}
	var errors []results.BurnError
	for _, f := range all {
		t.addTelemetry(f.Telemetry)
		if f.Wrong == nil {
			continue
		}
		t.common = sharedTraits(t.common, f.Common, len(t.wrongRanks) == 0)
		for _, rank := range f.Ranks {
			t.wrongRanks[rank] = t.rank(rank).Host
		}
		for _, place := range f.Wrong {
			wrong[place] = true
		}
		t.open.wrongElements += f.Elements
		errors = append(errors, f.Errors...)
	}
	slices.SortStableFunc(errors, func(a, b results.BurnError) int {
		return cmp.Or(cmp.Compare(a.Burst, b.Burst), cmp.Compare(a.Operation, b.Operation))
	})
	for _, e := range errors[:min(len(errors), mostErrors-t.located)] {
		e.Host = t.rank(e.Rank).Host
		e.Device = t.rank(e.Rank).Device
		t.errors = append(t.errors, e)
		t.located++
	}
	return wrong
}

// rank says where a rank is. It knows nothing if the observer has listed no ranks.
func (t *tally) rank(number int) results.Rank {
	if number < len(t.ranks) {
		return t.ranks[number]
	}
	return results.Rank{}
}

// addTelemetry merges readings into those of the open stretch. Counts add up, and the rest is the latest or the worst.
func (t *tally) addTelemetry(readings []results.Telemetry) {
	for _, reading := range readings {
		old := t.telemetry[reading.Rank]
		reasons := slices.Concat(reading.Throttled, old.Throttled)
		slices.Sort(reasons)
		reading.Throttled = slices.Compact(reasons)
		reading.OtherProcesses = max(reading.OtherProcesses, old.OtherProcesses)
		reading.ECCErrors += old.ECCErrors
		reading.PCIeReplays += old.PCIeReplays
		reading.NVLinkErrors += old.NVLinkErrors
		reading.NICs = results.AddNICs(old.NICs, reading.NICs)
		t.telemetry[reading.Rank] = reading
	}
}

// inCommon says what all errors share, once two operations have had any. It leaves out what they share by necessity,
// such as the only rank of the job, or the only type of the mix.
func (t *tally) inCommon() (traits []string) {
	if t.total.wrongOperations < 2 {
		return nil
	}
	hosts := slices.Compact(slices.Sorted(maps.Values(t.wrongRanks)))
	isElsewhere := func(r results.Rank) bool { return r.Host != hosts[0] }
	if len(t.wrongRanks) == 1 && len(t.ranks) > 1 {
		traits = append(traits, units.RanksByHost(t.wrongRanks))
	} else if len(hosts) == 1 && slices.ContainsFunc(t.ranks, isElsewhere) {
		traits = append(traits, "host "+hosts[0])
	}
	necessary := traitsOfAll(t.burn.mix.all())
	for _, trait := range t.common {
		if !slices.Contains(necessary, trait) {
			traits = append(traits, trait)
		}
	}
	return traits
}

// openRow is the row of the open stretch, up to now. Later rounds change nothing in it.
func (t *tally) openRow() results.Row {
	now := time.Now()
	seconds := now.Sub(t.since).Seconds()
	m := &results.Measurement{
		TimeUs:     1e6 * seconds / float64(t.open.Ran),
		AlgBW:      t.open.algGB / seconds,
		BusBW:      t.open.busGB / seconds,
		Wrong:      t.open.wrongElements,
		Operations: t.open.Operations,
	}
	if t.open.Checked == 0 {
		m.Wrong = results.Unchecked
	}
	row := results.Row{Type: "mixed", Op: "mixed", Root: bench.NoRoot, Cycle: t.rows, Time: now, OutOfPlace: m}
	row.Stretch = &results.Stretch{
		Seconds:         seconds,
		Bytes:           t.open.bytes,
		WrongOperations: t.open.wrongOperations,
		Errors:          t.errors,
		Common:          t.inCommon(),
		Paths:           t.coverage.list(),
		Divergence:      t.divergence,
	}
	for _, rank := range slices.Sorted(maps.Keys(t.telemetry)) {
		reading := t.telemetry[rank]
		reading.NICs = slices.Clone(reading.NICs)
		row.Telemetry = append(row.Telemetry, reading)
	}
	return row
}

// writeRow ends the open stretch, and begins the next.
func (t *tally) writeRow() error {
	row := t.openRow()
	if t.errors != nil {
		t.complain("wrong data on " + t.errors[0].Where())
	}
	t.rows++
	t.since = row.Time
	t.open = totals{}
	t.errors = nil
	clear(t.telemetry)
	return t.burn.WriteRow(row)
}

// finish writes the last row, with the last readings of the telemetry, and the end.
func (t *tally) finish(readings []results.Telemetry) error {
	t.addTelemetry(readings)
	if err := t.writeRow(); err != nil {
		return err
	}
	end := results.End{
		Time:         t.since,
		OutOfBounds:  t.total.wrongOperations,
		AvgBusBW:     t.total.busGB / t.since.Sub(t.began).Seconds(),
		Unrepeatable: t.coverage.unrepeatable(),
	}
	if t.burn.Config.Inject.IsFlaky() && end.OutOfBounds == 0 {
		end.Notes = append(end.Notes,
			"The flaky rank, which spoils about one operation in 1000, has struck none. Raise --duration.")
	}
	if t.divergence != nil {
		t.complain("the ranks got different bits from one sum")
	}
	if end.Unrepeatable > 0 {
		t.complain("the same sums did not always give the same bits")
	}
	t.requireSlowedBurst()
	return t.burn.WriteEnd(end)
}

// requireSlowedBurst keeps a kernel's burn from passing unless it has checked the closing barrier. --burst asks only
// about the data of its one burst.
func (t *tally) requireSlowedBurst() {
	switch b := t.burn; {
	case b.Config.Kernel == "", b.options.Burst != nil, t.hasSlowed:
	case b.FewestRanks() == 1:
		b.LeaveClosingBarrierOpen("no rank is slowed down where a group has only one; give each group two ranks or more")
	default:
		b.LeaveClosingBarrierOpen("the burn ended before any rank was slowed down; raise --duration")
	}
}

// complain words the burn's failure, and names the kernel if one ran.
func (t *tally) complain(finding string) {
	t.burn.Complain("%s", results.WithKernel(t.burn.Config.Kernel, finding))
}
