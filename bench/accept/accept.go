// Package accept signs off a cluster, or checks one host before a job. It measures nothing itself: its stages are
// doctor's checks, sweeps that check judges, locate's search and a burn. docs/accepting.md describes them.
//
// Run is the whole procedure on a real job. It has two halves. Judge decides what to test and whom to set aside, and
// knows the hosts only as a Cluster, so that it can be simulated. A jobCluster runs each test in the job's workers.
package accept

import (
	"time"

	"ncclbench/bench/experiment/worker"
	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/launcher/topology"
	"ncclbench/results"
	"ncclbench/results/acceptance"
	"ncclbench/results/answer"
	"ncclbench/results/fleet/check"
)

// Options shape an acceptance. Only process 0 needs Limits, Topology and OnChange.
type Options struct {
	// Quick leaves out the stages between hosts, and asks of the burn only whether the data is right.
	Quick    bool
	Duration time.Duration
	// MaxBytes is the largest size of any test, or 0 for what suits the job.
	MaxBytes int64
	Expect   doctor.Inventory
	// Limits, if set, judge the speed of the sweeps that they cover, in place of what the hardware should give.
	Limits   check.Choice
	Topology *topology.Map
	// OnChange, if set, gets a copy of the record before each test. A run that is stopped has found no more than that.
	OnChange func(*acceptance.Record)
}

// A Cluster is the hosts that Judge tests. Any error from it but a locate.AllFailedError ends the acceptance.
type Cluster interface {
	// Hosts names all hosts that have joined or whose names are known, in order.
	Hosts() []string
	// Losses lists the processes that have been lost so far, merged by host.
	Losses() []launcher.Absence
	// SetAside takes a host out of all further tests.
	SetAside(host string)

	// Check gives a run of doctor, with the findings of doctor.Fitness.
	Check() (*results.Run, error)
	// Search gives a run of locate on the hosts that are not set aside, or nil if they have a single rank between them.
	Search(hosts []string) (*results.Run, error)
	// Run has some teams of hosts do a test, all at once, and gives a result for each.
	Run(test Test, teams [][]string) ([]worker.TeamResult, error)
}

// A Test is the sweeps, or a burn.
type Test struct {
	// Burn is how long to burn, or 0 for the sweeps.
	Burn time.Duration
	// Joint says that the test is on all good hosts, or looks for the cause of a fault that was seen there.
	Joint bool
}

// A judge is one acceptance under way.
type judge struct {
	cluster Cluster
	options Options
	record  acceptance.Record
	// indexOf finds a host in the record by its name.
	indexOf map[string]int
	// swept are the runs that the limits have judged.
	swept []*results.Run
}

// Judge takes the hosts through the stages. After an error, the record has what was found until then.
func Judge(cluster Cluster, options Options) (*acceptance.Record, error) {
	j := &judge{cluster: cluster, options: options, indexOf: map[string]int{}}
	j.record = acceptance.Record{Quick: options.Quick, Start: time.Now()}
	for _, name := range cluster.Hosts() {
		j.host(name)
	}
	for _, step := range []struct {
		stage acceptance.Stage
		run   func() error
	}{
		{acceptance.Checks, j.checkHosts},
		{acceptance.Within, j.sweepWithin},
		{acceptance.Fabric, j.searchFabric},
		{acceptance.Together, j.sweepTogether},
		{acceptance.Burn, j.burn},
		{acceptance.Together, j.sweepAgain},
	} {
		j.noteLosses()
		if len(j.good()) == 0 {
			break
		}
		j.record.Stage = step.stage
		j.publish()
		if err := step.run(); err != nil {
			return &j.record, err
		}
	}
	j.noteUnusedLimits()
	j.record.Finished, j.record.Time = true, time.Now()
	return &j.record, nil
}

func (j *judge) publish() {
	j.record.Time = time.Now()
	if j.options.OnChange != nil {
		j.options.OnChange(j.record.Clone())
	}
}

// host finds a host in the record, and adds one that is new.
func (j *judge) host(name string) *acceptance.Host {
	index, isKnown := j.indexOf[name]
	if !isKnown {
		index = len(j.record.Hosts)
		j.indexOf[name] = index
		j.record.Hosts = append(j.record.Hosts, acceptance.Host{Name: name})
	}
	return &j.record.Hosts[index]
}

// good lists the hosts that still take part.
func (j *judge) good() (names []string) {
	for _, host := range j.record.Hosts {
		if !host.Out {
			names = append(names, host.Name)
		}
	}
	return names
}

// The results that need no reason.
var (
	held     = acceptance.Result{Outcome: answer.Held}
	notAsked = acceptance.Result{Outcome: answer.NotAsked}
)

// settle gives hosts their result in the current stage. It never replaces a result with a better one, and leaves a host
// that is out as it is. A host that fails is set aside.
func (j *judge) settle(result acceptance.Result, names ...string) {
	for _, name := range names {
		host := j.host(name)
		if host.Out {
			continue
		}
		own := &host.Stages[j.record.Stage]
		if *own == (acceptance.Result{}) || severity(result.Outcome) > severity(own.Outcome) {
			*own = result
		}
		if result.Outcome == answer.Failed {
			j.setAside(name)
		}
	}
}

func severity(outcome answer.Outcome) int {
	return map[answer.Outcome]int{answer.Held: 1, answer.NotJudged: 2, answer.Failed: 3}[outcome]
}

func (j *judge) setAside(name string) {
	j.host(name).Out = true
	j.cluster.SetAside(name)
}

// addProblem notes something of the current stage that is no single host's.
func (j *judge) addProblem(result acceptance.Result) {
	j.record.Problems = append(j.record.Problems, acceptance.Problem{Stage: j.record.Stage, Result: result})
}

// noteLosses fails the host of each process that has been lost.
func (j *judge) noteLosses() {
	for _, loss := range j.cluster.Losses() {
		j.host(loss.Name()).Unnamed = loss.Host == ""
		j.settle(acceptance.Result{Outcome: answer.Failed, Reason: loss.String(), Advice: loss.Advice()}, loss.Name())
	}
}

// run has teams do a test, and fails the hosts that were lost or slowed down meanwhile.
func (j *judge) run(test Test, teams [][]string) ([]worker.TeamResult, error) {
	j.publish()
	found, err := j.cluster.Run(test, teams)
	j.noteLosses()
	for _, team := range found {
		j.noteSlowdowns(team.Runs)
	}
	return found, err
}

// alone makes a team of each host.
func alone(hosts []string) (teams [][]string) {
	for _, host := range hosts {
		teams = append(teams, []string{host})
	}
	return teams
}
