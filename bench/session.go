package bench

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/results"
)

// A Layout is what a session must know of where the job's processes are.
type Layout struct {
	// Groups names each process's communicator. Unless the job is split, all are 0.
	Groups []int
	// OneLoopback is set if all processes can reach each other over loopback.
	OneLoopback bool
	// OnCPUs is set if the ranks are those of the CPU backend.
	OnCPUs bool
	// Host names this process's machine. Processes with the same name share its memory.
	Host string
	// Root is the file system in which the machine's /proc and /sys are read; "/" if nil.
	Root fs.FS
	// KernelRead, unless it is nil, is given the name and digest of the user's kernel as soon as they are known, for
	// the record of a job that fails before its first row.
	KernelRead func(kernel string)
}

// IsSplit reports whether the job's processes form several communicators.
func (l Layout) IsSplit() bool { return slices.Max(l.Groups) != slices.Min(l.Groups) }

// A Session is one process's communicators and buffers, set up for a workload.
type Session struct {
	// Config is the one given to Open, less what cannot run here, and with sizes that fit in memory.
	Config  Config
	Job     Job
	Backend backend.Backend
	// Observer is set while a workload runs.
	Observer Observer
	// Groups names each process's communicator.
	Groups []int
	// Locals counts this process's ranks. FirstRank is the number of the first, across the whole job.
	Locals, FirstRank int

	needs   Needs
	layout  Layout
	records recording
	// group is this process's communicator, and groupRanks counts the ranks of each.
	group      backend.Group
	groupRanks map[int]int
	// lacking says why each feature that any process lacks is missing.
	lacking map[backend.Feature]string
	// waived has the kinds of series that NCCL cannot run here, and that are left out.
	waived []seriesFilter
	// notes go on record with every run.
	notes []string
	// windows is set if the buffers have really become symmetric windows.
	windows bool
	// kernelFile describes the kernel of --kernel.
	kernelFile backend.KernelFile
	// untested is the End.Untested of every run that finds no fault.
	untested string

	// setupUs is how long the slowest process took to create its communicators.
	setupUs float64
	memory  results.Memory
	// freeBefore is each local rank's free memory before any collective ran.
	freeBefore []int64
	// dataSeed changes for each check, so that a stale result cannot pass. Every process counts it alike.
	dataSeed uint64
	// operations counts those of the timed and the checks' batches so far, and rows the rows. Planted faults wait
	// for certain counts.
	operations, rows int64
	// pace is that of the last operations, from which the next deadline follows.
	pace pace
	// load is for --beside.
	load loadState
}

// Open checks the config against the job and the backend, creates the communicators and allocates the buffers.
// Every process calls it. A Refusal is the same on all.
func Open(config Config, needs Needs, job Job, b backend.Backend, layout Layout) (*Session, error) {
	config.Threads = cmp.Or(config.Threads, 1)
	config.GPUs = cmp.Or(config.GPUs, len(b.Devices())/config.Threads)
	if err := config.Settle(); err != nil {
		return nil, err
	}
	s := newSession(config, needs, job, b, layout)
	if err := s.dropWhatCannotRun(); err != nil {
		return nil, err
	}
	free, err := s.setUpDevices()
	if err != nil {
		return nil, err
	}
	if err := s.setUpBuffers(free); err != nil {
		return nil, err
	}
	return s, nil
}

// newSession works out where this process's ranks are in the job. It touches no device.
func newSession(config Config, needs Needs, job Job, b backend.Backend, layout Layout) *Session {
	if layout.Root == nil {
		layout.Root = os.DirFS("/")
	}
	locals := len(b.Devices())
	s := &Session{
		Config:     config,
		Job:        job,
		Backend:    b,
		Groups:     layout.Groups,
		Locals:     locals,
		FirstRank:  job.Index() * locals,
		needs:      needs,
		layout:     layout,
		groupRanks: map[int]int{},
	}
	s.group = backend.Group{
		Threads:       config.Threads,
		ParallelInit:  config.ParallelInit,
		NullStream:    config.NullStream,
		Register:      config.Register,
		CTAPolicy:     config.CTAPolicy,
		Contexts:      config.OneSided,
		OneLoopback:   layout.OneLoopback,
		Bare:          needs.OwnCommunicators,
		NVLinkCentric: needs.LikeNCCLTests,
		PlainBuffers:  needs.PlainBuffers && config.Register == results.RegisterNone,
	}
	mine := s.Groups[job.Index()]
	for process, group := range s.Groups {
		if process == job.Index() {
			s.group.First = s.groupRanks[mine]
		}
		s.groupRanks[group] += locals
	}
	s.group.Ranks = s.groupRanks[mine]
	return s
}

// setUpDevices readies the devices and creates the communicators. It returns each local rank's free memory.
func (s *Session) setUpDevices() (free []int64, err error) {
	s.group.Steered = s.needs.Steering && s.Lacks(backend.Steering) == ""
	if len(s.Config.Collectives) == 1 && s.needs.LikeNCCLTests {
		s.group.Peers = s.Config.Collectives[0].peers
	}
	s.Job.Enter(Phase{Name: "device set-up"})
	endpoint, err := s.Backend.Attach(s.group)
	if err != nil {
		return nil, err
	}
	if err := s.setUpLoad(); err != nil {
		return nil, err
	}
	return s.connect(endpoint)
}

// setUpLoad readies the compute of --beside, before the buffers are fitted to the memory that is left.
func (s *Session) setUpLoad() error {
	if s.Config.Beside == "" {
		return nil
	}
	s.Job.Enter(Phase{Name: "the set-up of --beside", Expect: 10 * time.Second})
	if err := s.fitLoad(); err != nil {
		return err
	}
	return s.Backend.Load(s.Config.Load)
}

// setUpBuffers allocates and registers buffers that fit in each local rank's free memory.
func (s *Session) setUpBuffers(free []int64) error {
	if err := s.fitMemory(free); err != nil {
		return err
	}
	if err := s.allocate(free); err != nil {
		return err
	}
	if err := s.checkRegistration(); err != nil {
		return err
	}
	if err := s.setUpKernels(); err != nil {
		return err
	}
	return s.setUpOneSided()
}

// connect creates the communicators, and returns each local rank's free memory afterwards.
func (s *Session) connect(endpoint []byte) (free []int64, err error) {
	endpoints, err := scatter(s.Job, endpoint, s.endpointsByGroup)
	if err != nil {
		return nil, err
	}
	s.Job.Enter(Phase{Name: "communicator set-up"})
	before, err := s.Backend.FreeMemory()
	if err != nil {
		return nil, err
	}
	began := time.Now()
	if err := s.Backend.Connect(endpoints); err != nil {
		return nil, err
	}
	tookUs := float64(time.Since(began).Microseconds())
	s.setupUs, err = Exchange(s.Job, tookUs, func(all []float64) (float64, error) { return slices.Max(all), nil })
	if err != nil {
		return nil, err
	}
	free, err = s.Backend.FreeMemory()
	s.memory.Init = mostTaken(before, free)
	return free, err
}

// endpointsByGroup takes every process's endpoint, and gives each process those of its own group that are not empty.
func (s *Session) endpointsByGroup(all [][]byte) (replies [][][]byte, _ error) {
	byGroup := map[int][][]byte{}
	for process, endpoint := range all {
		if len(endpoint) > 0 {
			group := s.Groups[process]
			byGroup[group] = append(byGroup[group], endpoint)
		}
	}
	for _, group := range s.Groups {
		replies = append(replies, byGroup[group])
	}
	return replies, nil
}

// limitPeers gives a collective the communicators that it would get if it ran alone. NCCL shares out a rank's
// channels among its peers, in batches of 8, so a communicator of no more ranks needs no change.
func (s *Session) limitPeers(peers int) error {
	const peersInBatch = 8
	matters := s.needs.LikeNCCLTests && s.Lacks(backend.PeerLimit) == "" && s.mostRanks() > peersInBatch
	// A kernel uses no channels, and holds on to the windows of the communicator that it was loaded for.
	if !matters || peers == s.group.Peers || s.Config.Kernel != "" {
		return nil
	}
	s.Job.Enter(Phase{Name: "teardown"})
	s.group.Peers = peers
	endpoint, err := s.Backend.Disconnect(peers)
	if err != nil {
		return err
	}
	s.freeBefore, err = s.connect(endpoint)
	if err != nil {
		return err
	}
	return s.setUpOneSided()
}

// FewestRanks counts the ranks of the job's smallest communicator.
func (s *Session) FewestRanks() int { return slices.Min(slices.Collect(maps.Values(s.groupRanks))) }

// mostRanks counts the ranks of the job's largest communicator.
func (s *Session) mostRanks() int { return slices.Max(slices.Collect(maps.Values(s.groupRanks))) }

// OnGPUs reports whether the session measures NCCL, and not the CPU backend.
func (s *Session) OnGPUs() bool { return !s.layout.OnCPUs }

// Close destroys the communicators.
func (s *Session) Close() error {
	s.Job.Enter(Phase{Name: "teardown"})
	return s.Backend.Close()
}
