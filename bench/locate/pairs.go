package locate

import (
	"fmt"
	"slices"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/launcher/roster"
	"ncclbench/results"
	"ncclbench/results/lists"
	"ncclbench/results/store"
)

// pairIterations is how many all-reduces are timed in the test of a pair. On GPUs a loaded pair runs loadedIterations,
// so that it lasts much longer than the barrier that starts all pairs is late.
const (
	pairIterations   = 10
	loadedIterations = 100
)

// ring keeps NCCL from a tree, which between two hosts can report more than the network carries.
const ring = "NCCL_ALGO=Ring"

// A pairTester is one process's part in testing pairs. Each pair is a job of workers, with a worker for each rank.
// Loaded pairs share a job that is split into pairs, because jobs of their own would not send at the same moment.
// Process 0 leads, with the rounds that the search asks for, and the others follow.
type pairTester struct {
	process   *run.Process
	placement *run.Placement
	options   Options
	// Process 0 alone has the record of the run, and its rows and rounds so far.
	record *results.Run
	rows   []results.Row
	rounds int
}

// A workerJob is one job of workers.
type workerJob struct {
	// pairs indexes the pairs of the round. All have as many ranks.
	pairs []int
	// ranks are those of the pairs in turn, as the whole job numbers them.
	ranks []int
}

// An assignment puts one of a process's ranks in a job, as a worker of its own.
type assignment struct {
	// Job indexes the round's jobs. The worker is process Index of Size.
	Job, Index, Size int
	// Rank is the worker's in the whole job, and PairRanks are those of its pair.
	Rank      int
	PairRanks []int
	// Faulty is the process that --inject names, or -1 if it is not in the job.
	Faulty             int
	Loaded, SpansHosts bool
}

// A request is what process 0 asks of one process next.
type request struct {
	Done        bool
	Assignments []assignment
}

// A workerReport is what one worker's parent knows of its job. Only the job's first worker has a Row.
type workerReport struct {
	Job     int
	Outcome worker.Outcome
	Row     *results.Row
}

// lead tests one round of a search, which began when the job had a number of losses. It runs on process 0.
func (t *pairTester) lead(round []results.Pair, losses int) ([]Result, error) {
	if t.options.OnRound != nil {
		t.options.OnRound(round[0].Round + 1)
	}
	jobs := t.jobsOf(round)
	own, err := t.handOut(t.requestsFor(round, jobs))
	if err != nil {
		return nil, err
	}
	reports, err := t.runWorkers(own.Assignments)
	if err != nil {
		return nil, err
	}
	if len(t.process.Absences()) > losses {
		return nil, errHostLost
	}
	rows, err := t.rowsOf(round, jobs, reports)
	if err != nil {
		return nil, err
	}
	return t.recordRound(rows)
}

// jobsOf gives each pair a job, or one job to all loaded pairs of one size.
func (t *pairTester) jobsOf(round []results.Pair) (jobs []workerJob) {
	jobOf := func(pair int) int {
		if round[pair].Loaded {
			return len(t.ranksOf(round[pair]))
		}
		return pair
	}
	for _, pairs := range lists.Partition(upTo(len(round)), jobOf) {
		job := workerJob{pairs: pairs}
		for _, pair := range pairs {
			job.ranks = append(job.ranks, t.ranksOf(round[pair])...)
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// requestsFor assigns each rank of the jobs to the process that has it.
func (t *pairTester) requestsFor(round []results.Pair, jobs []workerJob) []request {
	options := &t.process.Options
	members := t.record.Pairs.Members
	requests := make([]request, t.process.Size)
	for number, job := range jobs {
		next := assignment{Job: number, Size: len(job.ranks), Faulty: -1}
		if options.Inject.Kind != "" {
			next.Faulty = slices.Index(job.ranks, options.Inject.Rank)
		}
		for _, i := range job.pairs {
			pair := round[i]
			next.PairRanks = t.ranksOf(pair)
			next.Loaded = pair.Loaded
			next.SpansHosts = members[pair.A].Host != members[pair.B].Host
			for _, rank := range next.PairRanks {
				next.Rank = rank
				owner := &requests[rank/options.Ranks()]
				owner.Assignments = append(owner.Assignments, next)
				next.Index++
			}
		}
	}
	return requests
}

// follow runs the workers that process 0 assigns to this process, until the search is over.
func (t *pairTester) follow() error {
	for {
		next, err := t.handOut(nil)
		if err != nil || next.Done {
			return err
		}
		if _, err := t.runWorkers(next.Assignments); err != nil {
			return err
		}
	}
}

// dismiss tells the processes that follow that the search is over.
func (t *pairTester) dismiss() error {
	_, err := t.handOut(slices.Repeat([]request{{Done: true}}, t.process.Size))
	return err
}

// handOut gives each process its own of process 0's requests.
func (t *pairTester) handOut(requests []request) (request, error) {
	return launcher.Scatter(t.process.Job, 0, func([]int) ([]request, error) { return requests, nil })
}

func (t *pairTester) ranksOf(pair results.Pair) []int {
	members := t.record.Pairs.Members
	return slices.Concat(members[pair.A].Ranks, members[pair.B].Ranks)
}

// runWorkers runs this process's workers of one round, and gives process 0 the reports of all processes.
func (t *pairTester) runWorkers(assignments []assignment) (reports []workerReport, err error) {
	workers := make([]*worker.Worker, len(assignments))
	records := make([]store.Collector, len(assignments))
	for i, a := range assignments {
		workers[i], err = t.workerFor(a)
		if err != nil {
			return nil, err
		}
		workers[i].Records = &records[i]
	}
	if err := worker.Run(t.process.Job, nil, workers...); err != nil {
		return nil, err
	}
	var own []workerReport
	for i, w := range workers {
		report := workerReport{Job: w.Job, Outcome: w.Outcome}
		if runs := records[i].Runs; len(runs) > 0 && len(runs[0].Rows) > 0 {
			report.Row = &runs[0].Rows[0]
		}
		own = append(own, report)
	}
	err = launcher.Gather(t.process.Job, own, func(all [][]workerReport) error {
		reports = slices.Concat(all...)
		return nil
	})
	return reports, err
}

// workerFor asks for the pair's all-reduce, on the GPU that the whole job has given the worker's rank.
func (t *pairTester) workerFor(a assignment) (_ *worker.Worker, err error) {
	job := t.process.Options
	w := &worker.Worker{Task: launcher.Task{Job: a.Job, Index: a.Index, Size: a.Size}}
	w.Spec = worker.AllReduceOn(job, pairIterations, t.options.Size)
	w.Spec.Devices = nil
	w.Spec.FirstDevice = new(t.placement.Ranks[a.Rank%job.Ranks()].Device)
	if a.Faulty >= 0 {
		w.Spec.Inject = bench.Injection{Kind: job.Inject.Kind, Rank: a.Faulty}
	}
	if a.SpansHosts {
		w.Env = []string{ring}
	}
	deadline := t.deadline(len(a.PairRanks))
	if a.Loaded {
		deadline *= 2
		w.Spec.Split, err = roster.ParseSplit(fmt.Sprint("DIV ", len(a.PairRanks)), "")
		if job.OnGPUs() {
			w.Spec.Iters = loadedIterations
		}
	} else {
		w.RankNames = a.PairRanks
	}
	if w.Spec.Job.Timeout == nil {
		w.Spec.Job.Timeout = &deadline
	}
	return w, err
}

// deadline is shorter than a run's, because a faulty member hangs in several pairs.
func (t *pairTester) deadline(ranks int) time.Duration {
	const slowestBytesPerSecond = 32 << 20
	seconds := 10
	if t.process.Options.OnGPUs() {
		seconds = 60 // a cold host can take that long to start CUDA and NCCL
	}
	seconds += ranks + int(t.options.Size/slowestBytesPerSecond)
	return time.Duration(seconds) * time.Second
}
