package run

import (
	"fmt"
	"os"
	"slices"

	"ncclbench/launcher"
	"ncclbench/results"
)

// shareGPU sets the variables that make NCCL accept several ranks on one GPU,
// keeping any that the user has set.
func (at *Placement) shareGPU(job *launcher.Job) error {
	const multiRank, multiRankSince = "NCCL_MULTI_RANK_GPU_ENABLE", results.Version(23000)
	settings := map[string]string{}
	if hasRepeats(at.devices) {
		if at.library.Version < multiRankSince {
			return refusef("several ranks of one process can share a GPU only from NCCL 2.30, and %s is %v\n"+
				"use --procs %d --share-gpu instead of -g and -t, or name a newer NCCL with --nccl", at.library.Path, at.library.Version, len(at.devices))
		}
		// Fewer CTAs let the ranks' kernels, which wait for each other, all fit on the GPU at once.
		settings[multiRank], settings["NCCL_MAX_CTAS"] = "1", "8"
	}
	users := map[string]int{}
	for _, r := range at.neighbours {
		users[r.UUID] = r.Pid
	}
	acrossProcesses := slices.ContainsFunc(at.neighbours, func(r results.Rank) bool { return users[r.UUID] != r.Pid })
	if acrossProcesses && (os.Getenv(multiRank) != "1" || at.library.Version < multiRankSince) {
		// NCCL takes the processes for different hosts, and joins them by sockets.
		settings["NCCL_HOSTID"] = fmt.Sprintf("%s-%d", job.Host, job.Index)
		if job.Hosts == 1 {
			settings["NCCL_SOCKET_IFNAME"] = "lo"
		}
	}
	for name, value := range settings {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}
