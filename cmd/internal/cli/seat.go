package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"ncclbench/bench/backend"
	"ncclbench/bench/host"
	"ncclbench/launcher"
	"ncclbench/launcher/doctor"
	"ncclbench/launcher/roster"
	"ncclbench/ncclbind"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/results"
)

// A seat is one process's place in a job: its libraries, devices and ranks.
type seat struct {
	// driver and library are nil on the CPU backend.
	driver  *ncclbind.Driver
	library *ncclbind.Library
	devices []int
	ranks   []results.Rank
}

// takeSeat loads the driver and NCCL, and picks the process's devices.
func takeSeat(job *launcher.Job, f *jobFlags) (s *seat, err error) {
	s = &seat{}
	visible := math.MaxInt32
	if f.onGPUs() {
		if err := s.load(f.library()); err != nil {
			return nil, err
		}
		visible = len(s.driver.Devices)
	}
	if s.devices, err = f.devices(job, visible); err != nil {
		return nil, err
	}
	group := f.split.Groups(job.Size)[job.Index]
	for i, index := range s.devices {
		r := results.Rank{Rank: job.Index*len(s.devices) + i, Group: group, Pid: os.Getpid(), Host: job.Host, Device: index, Name: "CPU", BusID: "0000:00:00"}
		if s.driver != nil {
			d := s.driver.Devices[index]
			r.Name, r.BusID, r.UUID = d.Name, d.BusID, d.UUID
		}
		s.ranks = append(s.ranks, r)
	}
	s.bind(f)
	return s, nil
}

func (s *seat) load(choice string) error {
	// Both take a while, so they overlap.
	started := make(chan error)
	go func() {
		var err error
		s.driver, err = ncclbind.OpenDriver()
		started <- err
	}()
	var err error
	s.library, err = ncclbind.Load(choice)
	driverErr := <-started
	if err != nil && choice != "" {
		return usagef("%w", err)
	}
	if driverErr != nil {
		return driverErr
	}
	return err
}

// bind binds the process to its GPUs' NUMA node, if it may, and records the outcome.
func (s *seat) bind(f *jobFlags) {
	var busIDs []string
	for _, r := range s.ranks {
		if f.onGPUs() && f.bind != "none" {
			busIDs = append(busIDs, r.BusID)
		}
	}
	binding := launcher.Bind(busIDs)
	for i := range s.ranks {
		s.ranks[i].Binding = binding
	}
}

func (s *seat) openBackend() backend.Backend {
	if s.driver == nil {
		return host.Open(s.devices)
	}
	return ncclbind.Open(s.driver, s.library, s.devices)
}

// shareGPU sets the variables that make NCCL accept several ranks on one GPU,
// keeping any that the user has set.
func (s *seat) shareGPU(job *launcher.Job, neighbours []results.Rank) error {
	const multiRank, multiRankSince = "NCCL_MULTI_RANK_GPU_ENABLE", results.Version(23000)
	settings := map[string]string{}
	if hasRepeats(s.devices) {
		if s.library.Version < multiRankSince {
			return usagef("several ranks of one process can share a GPU only from NCCL 2.30, and %s is %v\n"+
				"use --procs %d --share-gpu instead of -g and -t, or name a newer NCCL with --nccl", s.library.Path, s.library.Version, len(s.devices))
		}
		// Fewer CTAs let the ranks' kernels, which wait for each other, all fit on the GPU at once.
		settings[multiRank], settings["NCCL_MAX_CTAS"] = "1", "8"
	}
	users := map[string]int{}
	for _, r := range neighbours {
		users[r.UUID] = r.Pid
	}
	acrossProcesses := slices.ContainsFunc(neighbours, func(r results.Rank) bool { return users[r.UUID] != r.Pid })
	if acrossProcesses && (os.Getenv(multiRank) != "1" || s.library.Version < multiRankSince) {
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

// A muster is what a process learns of the whole job before NCCL starts.
type muster struct {
	// Neighbours are the ranks on this process's host.
	Neighbours []results.Rank
	// Process 0 alone has the rest.
	all      []results.Rank
	shared   bool
	warnings []string
}

// agree checks that the processes have the same build, NCCL and flags, and GPUs of their own.
func (s *seat) agree(job *launcher.Job, f *jobFlags, flags map[string]string, environ []string) (muster, error) {
	flags["--backend"], flags["--share-gpu"], flags["NCCL_TESTS_SPLIT"] = f.backend, fmt.Sprint(f.shareGPU), f.split.String()
	mine := roster.Entry{Ranks: s.ranks, Build: version + " (" + buildCommit() + ")", Flags: flags, Env: results.FilterEnv(environ)}
	if s.library != nil {
		mine.NCCL = s.library.NCCL
	}
	return launcher.Scatter(job, mine, func(all []roster.Entry) ([]muster, error) {
		if err := roster.Agree(all); err != nil {
			return nil, err
		}
		var lead muster
		byHost := map[string][]results.Rank{}
		for _, e := range all {
			lead.all = append(lead.all, e.Ranks...)
			byHost[e.Ranks[0].Host] = append(byHost[e.Ranks[0].Host], e.Ranks...)
		}
		sharing := roster.Sharing(lead.all)
		if lead.shared = sharing != nil; lead.shared && !f.shareGPU {
			return nil, fmt.Errorf("two ranks are on one GPU\n%s\nstart no more ranks on a host than it has GPUs, and check CUDA_VISIBLE_DEVICES; or add --share-gpu", strings.Join(sharing, "\n"))
		}
		if warning := roster.UnevenSettings(all); warning != "" {
			lead.warnings = append(lead.warnings, warning)
		}
		replies := make([]muster, len(all))
		replies[0] = lead
		for i, e := range all {
			replies[i].Neighbours = byHost[e.Ranks[0].Host]
		}
		return replies, nil
	})
}

// baseContext is what is known of a run before its job has formed.
func baseContext(f *jobFlags) results.Context {
	return results.Context{Tool: "ncclbench", Version: version, Backend: f.backend, Args: os.Args, Env: results.FilterEnv(os.Environ())}
}

// context is what is known once the job has agreed. Process 0's is complete.
func (s *seat) context(job *launcher.Job, f *jobFlags, m muster) results.Context {
	c := baseContext(f)
	c.Launcher, c.Ranks, c.RankCount, c.SharedGPU = job.Launcher, m.all, len(m.all), m.shared
	if f.onGPUs() {
		c.NCCL, c.CUDA = s.library.NCCL, s.driver.CUDA.String()
	}
	return c
}

// quickFacts gathers what a benchmark can afford to learn of its machine.
func (s *seat) quickFacts(job *launcher.Job, environ []string) doctor.Facts {
	ctx, cancel := context.WithTimeout(context.Background(), nvmlPatience)
	defer cancel()
	given := doctor.Given{Host: job.Host, CUDA: int(s.driver.CUDA), GPUs: gpuinfo.Read(ctx, s.ranks...)}
	given.Libraries = []doctor.Library{{Path: s.library.Path, Version: s.library.Version, Loaded: true}}
	return doctor.Gather(given, doctor.Options{Root: "/", Environ: environ, Quick: true})
}

func jobShape(job *launcher.Job, f *jobFlags) doctor.Job {
	each := f.options.RanksPerProcess
	return doctor.Job{Ranks: each * job.Size, Hosts: job.Hosts, RanksPerHost: each * job.LocalSize, ShareGPU: f.shareGPU}
}
