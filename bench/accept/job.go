package accept

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"ncclbench/bench"
	"ncclbench/bench/burn"
	"ncclbench/bench/checkup"
	"ncclbench/bench/elem"
	"ncclbench/bench/experiment/worker"
	"ncclbench/bench/locate"
	"ncclbench/bench/run"
	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/launcher/roster"
	"ncclbench/results"
	"ncclbench/results/acceptance"
)

// Run is called by every process of a job that has launcher.Options.SurviveLosses. Process 0 sends the runs of all
// stages to the Outputs, which stay open, and gets the record. A bad host is no error.
func Run(p *run.Process, options Options) (*acceptance.Record, error) {
	c := &jobCluster{process: p, options: options}
	p.Enter(launcher.Phase{Name: "the comparison of flags"})
	if err := launcher.Gather(p.Job, &options.Expect, refuseDiffering); err != nil {
		return nil, err
	}
	if p.Index != 0 {
		return nil, c.follow()
	}
	ranks := p.Size * p.Options.Ranks()
	switch fault := p.Options.Inject; {
	case options.Quick && p.Hosts > 1:
		return nil, bench.Refusef("--quick checks one host, and this job has %d\nstart it by itself on each", p.Hosts)
	case fault.Kind != "" && fault.Rank >= ranks:
		return nil, bench.Refusef("--inject %v names no rank of this job, whose ranks are 0 to %d", fault, ranks-1)
	}
	record, err := Judge(c, options)
	if err != nil {
		return nil, err
	}
	_, err = c.share(request{Action: finish})
	return record, err
}

// refuseDiffering refuses a job whose processes expect different things of a host. A lost process has nil.
func refuseDiffering(expected []*doctor.Inventory) error {
	for index, own := range expected {
		if own != nil && *own != *expected[0] {
			return bench.Refusef("--expect differs between processes 0 and %d\ngive every process the same", index)
		}
	}
	return nil
}

// A jobCluster is one process's part in the tests. Process 0 leads, with what Judge asks for, and the others follow.
type jobCluster struct {
	process *run.Process
	options Options
}

// An action is a step that all processes take together.
type action string

const (
	checkMachines action = "check"
	searchPairs   action = "search"
	runTest       action = "test"
	finish        action = "finish"
)

// A request is what process 0 asks of all processes next.
type request struct {
	Action action
	Test   Test
	// Sweeps says what the sweeps of a test cover.
	Sweeps sweepPlan
	// HasLoneRank says that some team of the test is a single rank.
	HasLoneRank bool
}

// share gives every process the request of process 0.
func (c *jobCluster) share(own request) (request, error) {
	c.process.Enter(launcher.Phase{Name: "the start of a test"})
	return launcher.Exchange(c.process.Job, 0, func([]int) (request, error) { return own, nil })
}

func (c *jobCluster) follow() error {
	for {
		next, err := c.share(request{})
		switch {
		case err != nil || next.Action == finish:
			return err
		case next.Action == checkMachines:
			_, err = c.check()
		case next.Action == searchPairs:
			_, err = locate.Run(c.process, locate.Options{Size: c.pairSize()})
		default:
			_, err = c.runTeams(next, nil)
		}
		if err != nil {
			return err
		}
	}
}

// Hosts implements Cluster.
func (c *jobCluster) Hosts() (hosts []string) {
	hostOfLost := map[int]string{}
	for _, loss := range c.process.Absences() {
		hostOfLost[loss.Index] = loss.Host
	}
	seen := map[string]bool{"": true}
	for index := range c.process.Size {
		if host := cmp.Or(c.process.HostOf(index), hostOfLost[index]); !seen[host] {
			seen[host] = true
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// Losses implements Cluster.
func (c *jobCluster) Losses() []launcher.Absence {
	hostOf := make([]string, c.process.Size)
	for index := range hostOf {
		hostOf[index] = c.process.HostOf(index)
	}
	return byHost(c.process.Absences(), hostOf)
}

// byHost merges the absences of each host. hostOf is by process, and empty for one that never joined. Launchers fill
// one host after another, so such a process is taken to be on the host of its stretch of processes, if all the
// stretches fit that rule. Otherwise as many as a host has are taken to be one host, whose name is not known.
func byHost(absences []launcher.Absence, hostOf []string) []launcher.Absence {
	processes := map[string]int{}
	perHost := 1
	for _, host := range hostOf {
		if host != "" {
			processes[host]++
			perHost = max(perHost, processes[host])
		}
	}
	hostOfStretch := map[int]string{}
	isInOrder := true
	for index, host := range hostOf {
		if host != "" {
			hostOfStretch[index/perHost] = cmp.Or(hostOfStretch[index/perHost], host)
			isInOrder = isInOrder && hostOfStretch[index/perHost] == host
		}
	}
	isInOrder = isInOrder && len(hostOfStretch) == len(processes)
	var named, unnamed []launcher.Absence
	for _, absence := range absences {
		if isInOrder {
			absence.Host = cmp.Or(absence.Host, hostOfStretch[absence.Index/perHost])
		}
		if absence.Host == "" {
			unnamed = append(unnamed, absence)
		} else {
			named = append(named, absence)
		}
	}
	var merged []launcher.Absence
	for host := range slices.Chunk(unnamed, perHost) {
		merged = append(merged, launcher.MergeAbsences(host)...)
	}
	return append(merged, launcher.MergeAbsences(named)...)
}

// SetAside implements Cluster.
func (c *jobCluster) SetAside(host string) { c.process.SetAside(host) }

// Check implements Cluster.
func (c *jobCluster) Check() (*results.Run, error) {
	if _, err := c.share(request{Action: checkMachines}); err != nil {
		return nil, err
	}
	return c.check()
}

// check has no probe: one bad host would fail it for all, and the sweeps within hosts try more.
func (c *jobCluster) check() (*results.Run, error) {
	options := checkup.Options{NoProbe: true, Topology: c.options.Topology, Fitness: &c.options.Expect}
	return checkup.Run(c.process, options)
}

// Search implements Cluster.
func (c *jobCluster) Search(hosts []string) (*results.Run, error) {
	if len(c.teams([][]string{hosts})[0])*c.process.Options.Ranks() < 2 {
		return nil, nil
	}
	if _, err := c.share(request{Action: searchPairs}); err != nil {
		return nil, err
	}
	options := locate.Options{Size: c.pairSize(), Topology: c.options.Topology, AgainstNoise: againstNoise}
	found, err := locate.Run(c.process, options)
	if _, allFailed := errors.AsType[locate.AllFailedError](err); allFailed {
		return nil, cmp.Or(c.process.Outputs.End(results.End{Time: time.Now(), Failure: err.Error()}), err)
	}
	return found, err
}

// Run implements Cluster.
func (c *jobCluster) Run(test Test, hosts [][]string) ([]worker.TeamResult, error) {
	teams := c.teams(hosts)
	isLoneRank := func(team worker.Team) bool { return len(team)*c.process.Options.Ranks() == 1 }
	next, err := c.share(request{
		Action: runTest, Test: test, Sweeps: c.sweepPlan(), HasLoneRank: slices.ContainsFunc(teams, isLoneRank),
	})
	if err != nil {
		return nil, err
	}
	found, err := c.runTeams(next, teams)
	if err != nil {
		return nil, err
	}
	c.process.Writing()
	// The live run comes first, since it may still be open.
	live := slices.IndexFunc(teams, func(team worker.Team) bool { return test.Joint && slices.Contains(team, 0) })
	if live >= 0 {
		err = c.endCutRun(found[live])
	}
	for i, team := range found {
		if i == live {
			continue
		}
		for _, r := range team.Runs {
			err = errors.Join(err, r.Send(c.process.Outputs))
		}
		err = errors.Join(err, c.endCutRun(team))
	}
	return found, err
}

// endCutRun puts on record why a team's last run has no end.
func (c *jobCluster) endCutRun(team worker.TeamResult) error {
	if len(team.Runs) == 0 || team.Runs[len(team.Runs)-1].End != nil {
		return nil
	}
	return c.process.Outputs.End(results.End{Time: time.Now(), Failure: team.Headline()})
}

// teams turns teams of hosts into teams of their processes.
func (c *jobCluster) teams(hosts [][]string) []worker.Team {
	teamOf := map[string]int{}
	for number, team := range hosts {
		for _, host := range team {
			teamOf[host] = number
		}
	}
	teams := make([]worker.Team, len(hosts))
	for index := range c.process.Size {
		if number, isInTeam := teamOf[c.process.HostOf(index)]; isInTeam {
			teams[number] = append(teams[number], index)
		}
	}
	return teams
}

func (c *jobCluster) runTeams(asked request, teams []worker.Team) ([]worker.TeamResult, error) {
	spec := c.specOf(asked)
	if asked.Test.Joint {
		return worker.RunTeamsLive(c.process.Job, teams, spec, unclosed{c.process.Outputs})
	}
	return worker.RunTeams(c.process.Job, teams, spec, nil)
}

// unclosed hides a writer's Close.
type unclosed struct{ results.Writer }

// The sizes of the tests, in bytes. Where no link between GPUs is measured, larger ones would only take longer.
const (
	mostOnLinks    = 16 << 30
	mostInQuick    = 1 << 30
	mostWhenShared = 4 << 20
	mostOnCPUs     = 1 << 20
)

// A sweepPlan is chosen by process 0, which alone has the limits.
type sweepPlan struct {
	Collectives        []string
	MinBytes, MaxBytes int64
}

// jobCollectives are those that carry the traffic of training and inference.
var jobCollectives = []string{
	results.AllReduce.Name, results.AllGather.Name, results.ReduceScatter.Name, results.AllToAll.Name,
}

func (c *jobCluster) sweepPlan() sweepPlan {
	own := &c.process.Options
	isShort := c.options.Quick && c.options.Limits == nil
	plan := sweepPlan{Collectives: jobCollectives, MinBytes: 8, MaxBytes: mostOnLinks}
	switch {
	case !own.OnGPUs():
		plan.MaxBytes = mostOnCPUs
	case own.ShareGPU:
		plan.MaxBytes = mostWhenShared
	case isShort:
		plan.MaxBytes = mostInQuick
	}
	plan.MaxBytes = cmp.Or(c.options.MaxBytes, plan.MaxBytes)
	// One size shows the bandwidth. It has no cliff, which would be no reason to drain a host.
	if isShort {
		plan.Collectives, plan.MinBytes = jobCollectives[:1], plan.MaxBytes
	}
	plan.MinBytes = min(plan.MinBytes, plan.MaxBytes)
	return plan
}

// pairSize is the size of the search's all-reduces, or 0 for locate's own.
func (c *jobCluster) pairSize() int64 {
	if c.process.Options.ShareGPU {
		return cmp.Or(c.options.MaxBytes, mostWhenShared)
	}
	const locatesOwn = 64 << 20
	if c.options.MaxBytes < locatesOwn {
		return c.options.MaxBytes
	}
	return 0
}

// specOf asks for a test on this process's own ranks, with any fault that is planted in them.
func (c *jobCluster) specOf(asked request) worker.Spec {
	const iterations, warmup = 10, 2
	own := c.process.Options
	spec := worker.Spec{Options: run.Defaults(asked.Sweeps.Collectives...), Workload: bench.Sweep{}}
	spec.Hardware = own.Hardware
	spec.Split = roster.Split{}
	spec.Job.Timeout = own.Job.Timeout
	spec.Args, spec.Labels = own.Args, own.Labels
	spec.Threads, spec.GPUs = own.Threads, own.GPUs
	spec.Inject = own.Inject
	if asked.Test.Burn > 0 {
		burn.SetDefaults(&spec.Config)
		spec.Collectives = bench.Collectives()
		spec.AllCollectives, spec.AllTypes, spec.AllOps = true, true, true
		if asked.HasLoneRank {
			// On a single rank, NCCL before 2.29.7 gets avg and mulsum wrong at some sizes, on any hardware.
			spec.Ops, spec.AllOps = []elem.Op{elem.Sum, elem.Prod, elem.Max, elem.Min}, false
		}
		if !own.OnGPUs() {
			spec.MaxBytes = burn.MostOnCPUs
		}
		spec.MaxBytes = min(spec.MaxBytes, asked.Sweeps.MaxBytes)
		spec.DurationS = asked.Test.Burn.Seconds()
		spec.Workload = &burn.Burn{DataOnly: c.options.Quick}
		return spec
	}
	spec.MinBytes, spec.MaxBytes, spec.StepFactor = asked.Sweeps.MinBytes, asked.Sweeps.MaxBytes, 2
	spec.Iters, spec.Warmup = iterations, warmup
	return spec
}
