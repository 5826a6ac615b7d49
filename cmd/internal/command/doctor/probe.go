package doctor

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ncclbench/bench/run"
	"ncclbench/cmd/internal/worker"
	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/results/store"
)

var probeSetting = regexp.MustCompile(`^NCCL_(\w+_(ENABLE|DISABLE)=[01]|SOCKET_IFNAME=lo)$`)

// trial runs the probe's all-reduce on all processes, with process 0's settings.
// If those are nil there are no more trials, and more is false.
func (e *examination) trial(job *launcher.Job, settings *[]string) (o doctor.Outcome, more bool, err error) {
	if settings != nil && *settings == nil {
		settings = &[]string{}
	}
	settings, err = launcher.Exchange(job, 0, func([]int) (*[]string, error) { return settings, nil })
	if err != nil || settings == nil {
		return o, false, err
	}
	// A variable could name a library to load, which nothing from another process may.
	if i := slices.IndexFunc(*settings, func(s string) bool { return !probeSetting.MatchString(s) }); i >= 0 {
		return o, false, fmt.Errorf("the probe may not set %q", (*settings)[i])
	}
	args := append(slices.Clip(e.WorkerArgs), "--sizes=8,1M", "--iters=2", "--no-telemetry", "allreduce")
	if e.Job.Timeout == nil {
		args = append(args, fmt.Sprint("--timeout=", 30+job.Size/4))
	}
	var records store.Collector
	env := worker.Plain(*settings...)
	if e.spread > 0 {
		env = append(env, "NCCL_TESTS_DEVICE=")
	}
	workers := []*worker.Worker{worker.Mirror(job, args, env, &records)}
	for i := 1; i < e.spread; i++ {
		workers[0].Size = e.spread
		workers = append(workers, &worker.Worker{Task: launcher.Task{Index: i, Size: e.spread, Args: args, Env: env}})
	}
	ended, err := worker.RunAsOne(job, nil, workers...)
	o = doctor.Outcome{Passed: ended.Code == run.ExitOK, Hung: ended.Kind == launcher.Deadline, Explanation: ended.Text}
	if o.Passed && len(records.Runs) > 0 {
		c := records.Runs[0].Context
		switch o.Explanation = fmt.Sprintf("%d ranks", c.RankCount); {
		case !e.OnGPUs():
			o.Explanation += " of the CPU backend, which does not test NCCL"
		case c.RankCount == 1:
			o.Explanation = "1 rank, which NCCL only copies"
		case len(c.Transports) > 0:
			o.Explanation += " over " + strings.Join(c.Transports, ", ")
		}
	}
	return o, true, err
}
