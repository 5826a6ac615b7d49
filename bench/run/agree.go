package run

import (
	"fmt"
	"maps"
	"strings"

	"ncclbench/launcher"
	"ncclbench/launcher/roster"
	"ncclbench/results"
)

// agree checks that the processes have the same build, NCCL and settings, and
// GPUs of their own. Each learns of its neighbours, and process 0 of all ranks.
func (at *Placement) agree(job *launcher.Job, o *Options, settings map[string]string, environ []string) (err error) {
	mine := roster.Entry{
		Ranks: at.Ranks, Build: Version + " (" + Commit() + ")", Env: results.FilterEnv(environ),
		Flags: map[string]string{"--backend": o.Backend, "--share-gpu": fmt.Sprint(o.ShareGPU), "NCCL_TESTS_SPLIT": o.Split.String()},
	}
	maps.Copy(mine.Flags, settings)
	if at.library != nil {
		mine.NCCL = at.library.NCCL
	}
	c := &at.Context
	c.Launcher = job.Launcher
	at.neighbours, err = launcher.Scatter(job, mine, func(all []roster.Entry) ([][]results.Rank, error) {
		if err := roster.Agree(all); err != nil {
			return nil, err
		}
		byHost := map[string][]results.Rank{}
		for _, e := range all {
			c.Ranks = append(c.Ranks, e.Ranks...)
			byHost[e.Ranks[0].Host] = append(byHost[e.Ranks[0].Host], e.Ranks...)
		}
		sharing := roster.Sharing(c.Ranks)
		if c.RankCount, c.SharedGPU = len(c.Ranks), sharing != nil; c.SharedGPU && !o.ShareGPU {
			return nil, fmt.Errorf("two ranks are on one GPU\n%s\nstart no more ranks on a host than it has GPUs, and check CUDA_VISIBLE_DEVICES; or add --share-gpu", strings.Join(sharing, "\n"))
		}
		if warning := roster.UnevenSettings(all); warning != "" {
			at.Warnings = append(at.Warnings, warning)
		}
		neighbours := make([][]results.Rank, len(all))
		for i, e := range all {
			neighbours[i] = byHost[e.Ranks[0].Host]
		}
		return neighbours, nil
	})
	return err
}
