// Package compare decides whether one set of runs is worse than another.
//
// Compare sets each later Side against the first, and each pair gives a Result. A Result is made in these steps:
//
//  1. align refuses sides that did not measure the same thing, and match pairs their sizes into Changes.
//  2. judge gives each Change a Judgement, by a t-test (contrast.go) or by the order of the runs (separation.go).
//  3. judgeRanges does so for each Range of neighbouring sizes, from the level of each run there (levels.go).
//  4. The find methods make findings: of faults, gaps, changes in speed, slow runs and doubts.
//  5. Each question, range and size is a claim (claims.go), and the verdict follows from the claims.
//
// Three sides or more are also ranked. docs/comparing.md gives the method and the rules.
package compare

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/internal/curve"
	"ncclbench/results/internal/shape"
	"ncclbench/results/lists"
)

// A Side is the repeated runs of one version or configuration.
type Side struct {
	Name string
	Runs []*results.Run
}

// Options adjust a comparison.
type Options struct {
	// Threshold is the least change in time that counts, as a fraction: 0.05 is 5%.
	Threshold float64
	// Tolerance is the slowdown that a PASS rules out at each size. If 0, it is DefaultTolerance
	// or Threshold, whichever is more. A lower one lowers Threshold to itself.
	Tolerance float64
	// Looks is for runs that are compared again as more come in, until a verdict is accepted. The chances of a wrong
	// verdict are divided by it.
	Looks int
	// Force compares sides that would be refused with ErrUnlike.
	Force bool
}

// DefaultTolerance is Options.Tolerance unless that is set.
const DefaultTolerance = 0.25

// ErrUnlike is wrapped by the error for sides that did not measure the same thing.
var ErrUnlike = errors.New("the two sides are not alike")

// ErrSameRuns is wrapped by the error for sides that have runs in common.
var ErrSameRuns = errors.New("the same runs are on both sides")

// A Comparison sets one or more sides against a baseline.
type Comparison struct {
	Sides []Side
	// Results has an entry for each side after the first.
	Results []*Result
	// Claims are those that AddClaim added to the results' own.
	Claims []answer.Claim
	// Verdict follows from all the claims, and Reason is its sentence.
	Verdict   answer.Verdict
	Reason    string
	Threshold float64
	Tolerance float64
	// RangeTolerance is as Options gives it.
	RangeTolerance float64
	// With three sides or more, Ranking has them fastest first, and Winners the fastest at each size.
	Ranking []Standing
	Winners []Winner
}

// A Result is the comparison of one side with the baseline.
type Result struct {
	Old, New Side
	// Claims has one for each question about the sides as a whole, each range and each size. Verdict follows from them.
	Claims  []answer.Claim
	Verdict answer.Verdict
	Reason  string
	// Findings come worst first.
	Findings []answer.Finding
	Ranges   []*Range
	Series   []*Series
	// Costs are set-up time and GPU memory. They do not affect the verdict.
	Costs []Cost
	// Notes say what else a reader must know, such as rows that only one side has.
	Notes []string
	// Doubts are what keeps the verdict UNDECIDED, if more runs could settle it, and
	// MoreRuns is about how many each side would need.
	Doubts   []Doubt
	MoreRuns int

	// partial says that some rows have no counterpart, and forced that the sides are unlike.
	partial, forced bool
	// noBaseline says why every old run of a collective failed, if no new one did.
	noBaseline string
	// names are those of the runs, for messages.
	names map[*results.Run]string
}

// A Doubt is a size of a collective at which a slowdown is neither shown nor ruled out.
type Doubt struct {
	Collective string
	Size       int64
}

// A Series is the sizes that both sides have of one collective, type,
// operation, root and placement.
type Series struct {
	Key     curve.Key
	Changes []*Change
}

// A Judgement is what became of one size, or of a range.
type Judgement string

// The judgements.
const (
	// These three are shown not to be slower beyond the tolerance.
	Unchanged Judgement = "no change"        // it moved by less than the threshold
	NoSlower  Judgement = "no slower"        // it may be faster
	Tolerable Judgement = "within tolerance" // it measured slower by the threshold, which may be noise

	Unclear  Judgement = "unclear"
	NoData   Judgement = "moves no data" // such a time decides nothing
	Slower   Judgement = "slower"
	Faster   Judgement = "faster"
	Untested Judgement = "too few runs"
)

// A Change compares the times of one size. Its Estimate is in microseconds.
type Change struct {
	Old, New *curve.Point
	Estimate
	Judgement Judgement
	placement string
	// overRange is Slower or Faster if that is shown of the size's range, in its placement.
	overRange Judgement
	// rule says why the size is Slower, if a rule of separation.go found that and no test did.
	rule string
	// contrast is behind the Estimate, if that is Tested.
	contrast contrast
	// dropped is nil if the tests left nothing out. As a pointer, it keeps a Change comparable.
	dropped *outliers
	// verySlow is set where some new runs are far slower than any old one.
	verySlow bool
	// pValue is the least of those of the size's tests.
	pValue float64
}

// outliers are samples that the tests left out, with the names of their runs.
type outliers struct {
	samples []curve.Sample
	names   []string
}

// Outliers names the runs whose times the tests left out.
func (c *Change) Outliers() []string {
	if c.dropped == nil {
		return nil
	}
	return c.dropped.names
}

// An Estimate is a relative change, as a fraction: 0.18 is 18% more.
type Estimate struct {
	// Before and After are the typical values of the two sides.
	Before, After float64
	Delta         float64
	// Low and High bound the 95% confidence interval of Delta, if Tested.
	Low, High float64
	Tested    bool
}

// withDefaults fills in the options that are not set, and keeps the threshold within the tolerance.
func (opt Options) withDefaults() Options {
	if opt.Tolerance == 0 {
		opt.Tolerance = max(DefaultTolerance, opt.Threshold)
	}
	opt.Threshold = min(opt.Threshold, opt.Tolerance)
	opt.Looks = max(opt.Looks, 1)
	return opt
}

// Compare sets each later side against the first. A run that a side has twice counts once. The error wraps ErrUnlike
// if two sides did not measure the same thing, and ErrSameRuns if they have a run in common.
func Compare(sides []Side, opt Options) (*Comparison, error) {
	if len(sides) < 2 {
		return nil, errors.New("a comparison needs at least two sides")
	}
	opt = opt.withDefaults()
	c := &Comparison{
		Sides: slices.Clone(sides), Threshold: opt.Threshold, Tolerance: opt.Tolerance, RangeTolerance: opt.RangeTolerance(),
	}
	names := map[*results.Run]string{}
	copies := make([][]*results.Run, len(sides))
	for i, side := range sides {
		nameRuns(side, names)
		c.Sides[i].Runs, copies[i] = shape.WithoutCopies(side.Runs)
	}
	// Every pair of sides, at every look, takes an equal share of the chance of a false alarm.
	alpha := falseAlarms / float64((len(sides)-1)*opt.Looks)
	for i := 1; i < len(sides); i++ {
		r := &Result{Old: c.Sides[0], New: c.Sides[i], names: names}
		if shared := sharedRuns(r.Old.Runs, r.New.Runs); len(shared) > 0 {
			return nil, fmt.Errorf("%w: %s", ErrSameRuns, r.list(shared))
		}
		if copies := slices.Concat(copies[0], copies[i]); len(copies) > 0 {
			r.notef("not counted, since each is a copy of another run: %s", r.list(copies))
		}
		if err := r.compare(opt, alpha); err != nil {
			return nil, err
		}
		c.Results = append(c.Results, r)
	}
	c.conclude()
	if len(sides) > 2 {
		c.rank()
	}
	return c, nil
}

// AddClaim adds a claim about something other than the differences between the sides, such as a check that they must
// all pass. Its Evidence is a sentence that can follow the verdict.
func (c *Comparison) AddClaim(claim answer.Claim) {
	c.Claims = append(c.Claims, claim)
	c.conclude()
}

// conclude derives the verdict, and joins the reasons of all that has the same one.
func (c *Comparison) conclude() {
	var claims []answer.Claim
	for _, r := range c.Results {
		claims = append(claims, answer.Claim{Outcome: r.Verdict.Outcome(), Word: r.Verdict, Evidence: r.Reason})
	}
	// An added claim is told only if the results alone do not give its verdict.
	if answer.Judge(slices.Concat(claims, c.Claims)) != answer.Judge(claims) {
		claims = c.Claims
	}
	c.Verdict = answer.Judge(claims)
	var reasons []string
	for _, claim := range claims {
		if claim.Verdict() == c.Verdict {
			reasons = append(reasons, claim.Evidence)
		}
	}
	c.Reason = strings.Join(reasons, "; ")
}

// sharedRuns lists the new runs that the old side has too.
func sharedRuns(old, now []*results.Run) []*results.Run {
	// Runs of a size or two have too few times to be recognized one by one, but the side as a whole may have enough.
	joined := func(runs []*results.Run) *results.Run {
		var all results.Run
		for _, run := range runs {
			all.Variant = run.Variant
			all.Rows = append(all.Rows, run.Rows...)
		}
		return &all
	}
	if shape.Same(joined(old), joined(now)) {
		return now
	}
	return lists.Filter(now, func(run *results.Run) bool {
		return slices.ContainsFunc(old, func(other *results.Run) bool {
			fromOneFile := run.File != "" && run.File == other.File && len(run.Rows) > 0
			return shape.Same(other, run) || fromOneFile && reflect.DeepEqual(run.Rows, other.Rows)
		})
	})
}

// nameRuns adds a side's runs to names. It calls a run by its file, and by its number if the file has others.
func nameRuns(side Side, names map[*results.Run]string) {
	inFile, seen := map[string]int{}, map[string]int{}
	for _, run := range side.Runs {
		inFile[run.File]++
	}
	for _, run := range side.Runs {
		seen[run.File]++
		names[run] = run.File
		if run.File == "" || inFile[run.File] > 1 {
			names[run] = fmt.Sprintf("run %d of %s", seen[run.File], cmp.Or(run.File, side.Name))
		}
	}
}

// compare fills in a result from its two sides. It keeps the chance of a false finding under alpha.
func (r *Result) compare(opt Options, alpha float64) error {
	runs, err := r.align(opt.Force)
	if err != nil {
		return err
	}
	oldCurves, newCurves := runs.pairVersions(curve.Of(runs.old, runs.shapes), curve.Of(runs.now, runs.shapes))
	r.match(oldCurves, newCurves)
	sweeps := sweepsOf(r.Series)
	judge(r.Series, opt, alpha*sizesShare)
	r.Ranges = judgeRanges(sweeps, opt, alpha*(1-sizesShare))

	r.ask("the sides have something to compare", r.findNothingInCommon)
	r.ask("no data was found wrong", func() {
		r.findWrongData(oldCurves, newCurves, runs.now)
		r.findWrongDataInFooters(runs.old, runs.now, newCurves)
	})
	r.ask("no new run failed", func() {
		r.findFailures(runs.old, runs.now)
		r.findUncomparedFailures()
		r.findPartialRecords()
		r.findMissedLimits(runs.old, runs.now)
	})
	r.ask("no leak was found", func() { r.findLeaks(runs.old, runs.now) })
	r.ask("both sides have the sizes", func() { r.findGaps(oldCurves, newCurves) })
	// More runs would cure none of the findings so far, nor the next, which leaves speed worth settling all the same.
	moreRunsMayHelp := len(r.Findings) == 0
	r.ask("what the old side validated, the new side did too", r.findLostValidation)

	r.claimSpeed()
	r.findSpeedChanges(opt)
	r.ask("no new run is far slower than the rest", func() { r.findSlowRuns(sweeps, opt, alpha) })
	r.findDoubts(opt)
	slices.SortStableFunc(r.Findings, func(a, b answer.Finding) int { return b.Verdict.Severity() - a.Verdict.Severity() })
	for _, res := range resources {
		r.Costs = append(r.Costs, res.costs(runs.old, runs.now, opt)...)
	}
	r.addNotes()

	r.Verdict = answer.Judge(r.Claims)
	r.Reason = r.reason(opt)
	if !moreRunsMayHelp || r.Verdict != answer.Undecided {
		r.Doubts, r.MoreRuns = nil, 0
	}
	return nil
}

// notef adds a note, unless the result has the same one.
func (r *Result) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// findf adds a finding. The lines of its text after the first are its details.
func (r *Result) findf(verdict answer.Verdict, format string, args ...any) {
	r.Findings = append(r.Findings, answer.NewFinding(verdict, fmt.Sprintf(format, args...)))
}

// changes iterates over the changes of every series.
func (r *Result) changes(yield func(*Change) bool) {
	for _, s := range r.Series {
		for _, c := range s.Changes {
			if !yield(c) {
				return
			}
		}
	}
}
