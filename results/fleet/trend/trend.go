// Package trend judges the newest run by those before it, and says when things changed.
//
// The runs are put in order, and sorted into series that measured the same thing. Each series makes a history of its
// times, in which shifts are looked for: steps and drifts. A slowdown that still holds is a regression. The newest runs
// are also set against a baseline, made of the runs since the last shift. docs/trend.md gives the method.
package trend

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/units"
)

// Options adjust a trend.
type Options struct {
	// By has the facts whose values each get a history. If it is nil, they are those measured side by side.
	By []string
	// Since leaves out the runs before a date, or before the first file with this text in its name. Until leaves out
	// those after a date or after the last such file, and judges the rest as of then.
	Since, Until string
	// Now is the time by which runs are overdue. If it is zero, the clock is read.
	Now time.Time
	// Threshold is the least change in time that counts, and Tolerance the slowdown that a PASS rules out at each size.
	// Both are fractions: 0.05 is 5%.
	Threshold, Tolerance float64
}

// A judgement is the claim that decides one history, or a claim about the whole folder.
type judgement struct {
	Series  string         `json:"series"`
	File    string         `json:"file"`
	Runs    int            `json:"runs"`
	Verdict answer.Verdict `json:"verdict"`
	Reason  string         `json:"reason"`

	claim     answer.Claim
	isHistory bool
	// slowdown is the largest that still holds, as a fraction.
	slowdown float64
	// fileNumber is the place of a history's newest file among all.
	fileNumber int
}

// A report is a whole trend, and also the document that --format json prints.
type report struct {
	Verdict answer.Verdict `json:"verdict"`
	Reason  string         `json:"reason"`
	Order   ordering       `json:"ordered_by"`
	// Newest has the worst verdict first.
	Newest  []judgement `json:"newest"`
	Changes []change    `json:"changes"`
	Notes   []string    `json:"notes"`

	options  Options
	schedule *schedule
	// abandoned names the series that are no longer measured.
	abandoned []string
	// faultTold has the runs whose fault is in Newest already.
	faultTold map[*fleet.Run]bool
	charts    []answer.Chart
}

// Answer judges the newest run of each series, and finds the steps and drifts. It is an error if the dates in the
// files' names have no sure order, or if opt leaves no run.
func Answer(all *fleet.Fleet, opt Options) (*answer.Answer, error) {
	runs, err := newTimeline(all)
	if err != nil {
		return nil, err
	}
	now := cmp.Or(opt.Now, time.Now())
	if opt.Until != "" {
		if now, err = runs.keepUntil(opt.Until); err != nil {
			return nil, fmt.Errorf("--until: %w", err)
		}
	}
	if opt.Since != "" {
		if err := runs.keepSince(opt.Since); err != nil {
			return nil, fmt.Errorf("--since: %w", err)
		}
	}
	r := &report{
		Notes:     all.Notes(),
		Order:     runs.order,
		Changes:   []change{},
		options:   opt,
		schedule:  newSchedule(runs.Runs, runs.order),
		faultTold: map[*fleet.Run]bool{},
	}
	series := r.sortIntoSeries(runs.Fleet)
	for _, s := range series {
		r.examine(s, len(series))
	}
	r.addFailures(runs)
	for _, claim := range fleet.UnreadClaims(all.Unread) {
		r.add(judgement{}, claim)
	}
	r.addDoubts(runs, now)
	r.decide()
	return r.answer(runs.Runs), nil
}

// sortIntoSeries keeps apart what the user asks to, or else what is measured side by side. It leaves the facts that it
// went by in the options.
func (r *report) sortIntoSeries(runs *fleet.Fleet) []*fleet.Series {
	if r.options.By == nil {
		r.options.By = parallelFacts(runs)
	}
	var all []*fleet.Series
	together := runs.Series(r.options.By)
	for _, series := range together {
		all = append(all, splitByHost(series)...)
	}
	if len(all) > len(together) {
		r.options.By = append(slices.Clip(r.options.By), "host")
	}
	return all
}

// examine adds the changes of one series among so many, the judgement of its newest runs, and its chart.
func (r *report) examine(series *fleet.Series, histories int) {
	e := newExamination(newHistory(series, r.options.Threshold, histories), r.options, r.Order)
	if r.schedule.isAbandoned(series.Runs) {
		r.abandoned = append(r.abandoned, series.Name)
	} else {
		newest := series.Runs[len(series.Runs)-1]
		r.faultTold[newest] = newest.Faulty()
		claim := answer.Decisive(e.claims(r.schedule.missedItsTurn(series.Runs)))
		claim.Subject, claim.Question = series.Name, ""
		r.add(judgement{
			File: newest.File, Runs: len(series.Runs),
			isHistory: true, slowdown: e.slowdown, fileNumber: r.schedule.fileNumber[newest],
		}, claim)
	}
	for _, s := range e.shifts {
		r.Changes = append(r.Changes, newChange(e.history, s, r.Order))
	}
	r.addChart(e.history, e.shifts)
}

// add completes a judgement from its claim.
func (r *report) add(j judgement, claim answer.Claim) {
	j.claim, j.Series, j.Verdict, j.Reason = claim, claim.Subject, claim.Verdict(), claim.Evidence
	r.Newest = append(r.Newest, j)
}

// addFailures judges the recent failures that are not the newest run of any series, and notes all that there were.
func (r *report) addFailures(runs *timeline) {
	for _, run := range slices.Concat(latestFailures(runs.Fleet), runs.strays) {
		if run.Faulty() && !r.faultTold[run] {
			r.add(judgement{File: run.File, Runs: 1}, answer.Claim{
				Subject: "the job", Outcome: answer.Failed, Word: answer.Broken,
				Evidence: run.File + " failed: " + run.Fault(),
			})
		}
	}
	var files []string
	for _, run := range runs.Runs {
		if run.Faulty() && !run.Untested {
			files = append(files, run.File)
		}
	}
	if files != nil {
		count := units.Count(len(files), "run")
		r.Notes = append(r.Notes, count+" had wrong data or failed: "+units.Abridge(slices.Compact(files), 3)+".")
	}
}

// addDoubts adds a claim that is not judged for each reason why the newest run may not tell how things are now.
func (r *report) addDoubts(runs *timeline, now time.Time) {
	if files := unorderedFiles(&fleet.Fleet{Runs: slices.Concat(runs.Runs, runs.strays)}); files != nil {
		reason := fmt.Sprintf("the newest run could be %s, with no time on record; "+
			"put a date in such a file's name, or move it away", units.Abridge(files, 2))
		r.add(judgement{File: files[0], Runs: len(files)}, answer.Claim{Subject: "the order", Evidence: reason})
	}
	if reason := r.schedule.lateness(runs.Runs, runs.calendar, now); reason != "" {
		r.add(judgement{File: r.schedule.last.File, Runs: 1}, answer.Claim{Subject: "the schedule", Evidence: reason})
	}
	if len(r.Newest) == 0 {
		r.add(judgement{}, answer.Claim{Subject: "the runs", Evidence: "no run has a time to judge"})
	}
}

// claims has one for each judgement, and one that is not asked for each series that was given up.
func (r *report) claims() []answer.Claim {
	var claims []answer.Claim
	for _, j := range r.Newest {
		claims = append(claims, j.claim)
	}
	for _, name := range r.abandoned {
		claims = append(claims, answer.Claim{Subject: name, Outcome: answer.NotAsked, Evidence: "not measured lately"})
	}
	return claims
}

// decide puts the worst verdict first. Among equals, a doubt of the whole folder leads, then the largest slowdown,
// and then the latest run.
func (r *report) decide() {
	rank := func(j judgement) int {
		if j.isHistory || j.Verdict != answer.Undecided {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(r.Newest, func(a, b judgement) int {
		return cmp.Or(
			b.Verdict.Severity()-a.Verdict.Severity(),
			rank(b)-rank(a),
			cmp.Compare(b.slowdown, a.slowdown),
			b.fileNumber-a.fileNumber,
		)
	})
	r.Verdict, r.Reason = answer.Judge(r.claims()), r.Newest[0].Reason
	histories, alike := 0, 0
	for _, j := range r.Newest {
		if j.isHistory {
			histories++
		}
		if j.isHistory && j.Verdict == r.Verdict {
			alike++
		}
	}
	if alike > 1 {
		r.Reason += fmt.Sprintf("; %d of %d histories %s", alike, histories, pluralVerdicts[r.Verdict])
	}
	if r.Verdict == answer.Pass && r.Order == byNames {
		r.Reason += "; the runs are ordered by name"
	}
	if r.abandoned != nil {
		r.Reason += "; not measured lately: " + units.Abridge(r.abandoned, 2)
	}
}

// pluralVerdicts end the phrase "2 of 3 histories ...".
var pluralVerdicts = map[answer.Verdict]string{
	answer.Pass:       "pass",
	answer.Undecided:  "could not be judged",
	answer.Regression: "got slower",
	answer.Broken:     "end in a failure",
}
