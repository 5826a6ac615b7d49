package flags

import (
	"cmp"
	"math"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"ncclbench/bench"
	"ncclbench/bench/run"
	"ncclbench/cmd/internal/console"
	"ncclbench/launcher"
	"ncclbench/launcher/roster"
	"ncclbench/ncclbind"
	"ncclbench/results"
	"ncclbench/results/fleet"
)

// ProcsPerGPU is the value of "--procs gpus" until the flags are settled.
const ProcsPerGPU = -1

// The variables by which nccl-tests chooses a process's first GPU.
const (
	deviceVariable    = "NCCL_TESTS_DEVICE"
	localRankVariable = "NCCL_TESTS_COMM_LOCAL_RANK"
)

// Job holds the flags that say who runs the ranks, and on what.
type Job struct {
	cmd     *cobra.Command
	options *run.Options
	bind    string
	labels  []string
	// Libraries has each --nccl.
	Libraries []string
}

// DeclareJob adds the flags that fill in o's hardware, job and labels. Every command that measures has them.
func DeclareJob(cmd *cobra.Command, o *run.Options) *Job {
	f := &Job{cmd: cmd, options: o, bind: "auto"}
	Group(cmd, bench.TopicRanks, f.declareRanks)
	Group(cmd, "Across hosts (mpirun, srun and torchrun need no flag)", f.declareJoining)
	Group(cmd, bench.TopicTrying, f.declareTrying)
	Group(cmd, bench.TopicOutput, func() {
		cmd.Flags().StringArrayVar(&f.labels, "label", nil,
			"put `KEY=VALUE` on record, as a fact for --where and --by; repeatable")
	})
	return f
}

func (f *Job) declareRanks() {
	cmd, o := f.cmd, f.options
	fs := cmd.Flags()
	declareTopic(cmd, &o.Config, bench.TopicRanks)
	Define(cmd, &o.Devices, listOf(parseIndex), "gpus", "", "use this `list` of each host's GPUs: 0,2,5")
	fs.Var(&value{parse: into(&o.Job.Procs, parseProcs)}, "procs",
		"start `N` processes on this machine, or with \"gpus\" enough for all its GPUs")
	Suggest(cmd, "procs", "gpus")
	fs.BoolVar(&o.ShareGPU, "share-gpu", false, "put the ranks on one GPU; this tests NCCL, but no interconnect")
	Choice(cmd, &f.bind, "bind", "binding",
		"`mode`: bind to the GPU's NUMA node unless bound already (auto), or not (none)", "auto", "none")
	fs.StringArrayVar(&f.Libraries, "nccl", nil,
		"the NCCL to load: the `path` of a library, or of a prefix or Python environment; ab takes several")
}

func (f *Job) declareJoining() {
	cmd, job := f.cmd, &f.options.Job
	fs := cmd.Flags()
	fs.VarP(&value{parse: into(&job.Timeout, given(parseSeconds))}, "timeout", "T",
		"deadline of each phase in `seconds`; 0 is none; by default it scales with the work")
	Suggest(cmd, "timeout")
	fs.StringVar(&job.Coordinator, "coordinator", "", "join by hand: process 0 listens at `HOST:PORT`")
	Define(cmd, &job.Rank, parseIndex, "rank", "", "with --coordinator: this is process `R`")
	Define(cmd, &job.World, Between(1, mostProcesses), "world", "", "with --coordinator: there are `N` processes")
	fs.StringVar(&job.MPILib, "mpi-lib", "", "the `path` of the MPI library to use under mpirun")
}

func (f *Job) declareTrying() {
	cmd, o := f.cmd, f.options
	declareTopic(cmd, &o.Config, bench.TopicTrying)
	Choice(cmd, &o.Backend, "backend", "backend",
		"`name`: nccl, or host for CPU ranks that do not measure NCCL", results.BackendNCCL, results.BackendHost)
	cmd.Flags().BoolVar(&o.NoTelemetry, "no-telemetry", false,
		"do not read the GPUs' state and the NICs' counters between rows")
}

// mostProcesses is more than any job has.
const mostProcesses = 1 << 20

// parseIndex reads the number of a GPU, a rank or a process.
var parseIndex = Between(0, math.MaxInt32)

// labelForm is KEY=VALUE, with a key that every format can use as a name, and a value with no control character.
// It is compiled only when needed, since that takes 8 MB.
var labelForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z]\w{0,63})=(\PC{1,200})$`)
})

func (f *Job) settleLabels() error {
	for _, text := range f.labels {
		found := labelForm().FindStringSubmatch(text)
		if found == nil {
			return console.Usagef("--label %q cannot be read\n"+
				"write it like rack=a7, with a key of letters, digits and underscores", text)
		}
		key, value := found[1], found[2]
		if _, twice := f.options.Labels[key]; twice || fleet.IsReserved(key) {
			return console.Usagef("--label %s: that key is given twice, or is a fact that runs record themselves\n"+
				"choose another", key)
		}
		if f.options.Labels == nil {
			f.options.Labels = map[string]string{}
		}
		f.options.Labels[key] = value
	}
	return nil
}

func parseProcs(text string) (int, error) {
	if text == "gpus" {
		return ProcsPerGPU, nil
	}
	return Between(1, launcher.MaxProcs)(text)
}

func parseSeconds(text string) (time.Duration, error) {
	seconds, err := upTo(1e8)(text)
	return time.Duration(seconds * float64(time.Second)), err
}

// SoleRank reports whether the flags leave a process with its one default rank.
func (f *Job) SoleRank() bool { return f.options.Devices == nil && !f.countsRanks() }

// Joins reports whether the process is one of a job that a launcher, a parent or the user has started.
func (f *Job) Joins() bool { return launcher.Member() || f.options.Job.Coordinator != "" }

// IsAlone reports whether this process is the whole job.
func (f *Job) IsAlone() bool { return !f.Joins() && f.options.Job.Procs == 0 }

// DefaultRanks has one process drive all of a step's ranks, unless a flag or a launcher says how many ranks there
// are. It precedes Settle.
func (f *Job) DefaultRanks(ranks int) error {
	if !f.SoleRank() || !f.IsAlone() || ranks == 0 {
		return nil
	}
	if err := f.cmd.Flags().Set("ngpus", strconv.Itoa(ranks)); err != nil {
		return console.Usagef("the step has %d ranks, which are too many for one process\n"+
			"start them with a launcher, or give -g", ranks)
	}
	return nil
}

// DefaultToAllGPUs has one process drive every GPU that it sees, unless a flag, a variable of nccl-tests or a launcher
// chooses the ranks or their GPUs. It is for the commands that judge a machine, and precedes Settle.
func (f *Job) DefaultToAllGPUs() error {
	o := f.options
	gpusAreChosen := o.ShareGPU || os.Getenv(deviceVariable) != "" || os.Getenv(localRankVariable) != ""
	if !f.SoleRank() || !f.IsAlone() || gpusAreChosen || !o.OnGPUs() {
		return nil
	}
	// A driver that does not start here fails the job too, which then explains the failure and puts it on record.
	if driver, err := ncclbind.OpenDriver(); err == nil {
		return f.cmd.Flags().Set("ngpus", strconv.Itoa(len(driver.Devices)))
	}
	return nil
}

// countsRanks reports whether -g or -t was given.
func (f *Job) countsRanks() bool {
	return f.cmd.Flags().Changed("ngpus") || f.cmd.Flags().Changed("nthreads")
}

// Settle is SettleRanks for a command that loads one NCCL.
func (f *Job) Settle(c *console.Console) error {
	if len(f.Libraries) > 1 {
		return console.Usagef("--nccl is given %d times, and a process can load one NCCL\n"+
			"\"ncclbench ab\" compares several", len(f.Libraries))
	}
	f.options.NCCL = cmp.Or(f.Libraries...)
	return f.SettleRanks(c)
}

// SettleRanks checks the flags against each other, works out how many processes
// and ranks they ask for, and has the job report to c.
func (f *Job) SettleRanks(c *console.Console) error {
	o, fs := f.options, f.cmd.Flags()
	o.Bind = f.bind == "auto"
	o.Args = os.Args
	o.Hooks = c.Hooks()
	if err := f.readPlacement(); err != nil {
		return console.Usagef("%w", err)
	}
	byHand := o.Job.Coordinator != ""
	if o.Devices != nil && f.IsAlone() && !f.countsRanks() {
		// A list alone means one process on all of them.
		if err := fs.Set("ngpus", strconv.Itoa(len(o.Devices))); err != nil {
			return console.Usagef("%w", err)
		}
	}
	if byHand != fs.Changed("rank") || byHand != fs.Changed("world") {
		return console.Usagef("--coordinator, --rank and --world go together\n" +
			"give all three, or none under a launcher")
	}
	if o.Load.Kind == bench.Gemm && !o.OnGPUs() {
		return console.Usagef("the CPU backend has no cuBLAS\nuse --beside copy")
	}
	if err := cmp.Or(f.settleLabels(), o.CheckHardware()); err != nil || o.Job.Procs != ProcsPerGPU {
		return err
	}
	return f.countProcs()
}

// readPlacement reads the variables by which nccl-tests splits a job and chooses GPUs.
func (f *Job) readPlacement() (err error) {
	o := f.options
	o.Split, err = roster.ParseSplit(os.Getenv("NCCL_TESTS_SPLIT"), os.Getenv("NCCL_TESTS_SPLIT_MASK"))
	if err != nil {
		return err
	}
	if err := fromEnv(deviceVariable, into(&o.FirstDevice, given(parseIndex))); err != nil {
		return err
	}
	gpusAreChosen := o.FirstDevice != nil || o.Devices != nil || o.Job.Procs != 0 || o.ShareGPU
	if gpusAreChosen {
		return nil
	}
	var localRank *int
	if err := fromEnv(localRankVariable, into(&localRank, given(Between(0, mostProcesses)))); err != nil {
		return err
	}
	if localRank != nil {
		o.FirstDevice = new(*localRank * o.Ranks())
	}
	return nil
}

// countProcs resolves "--procs gpus".
func (f *Job) countProcs() error {
	o, gpus := f.options, len(f.options.Devices)
	switch {
	case launcher.Member():
		o.Job.Procs = 1 // ignored in a child, and refused under a launcher
		return nil
	case o.Devices == nil && !o.OnGPUs():
		return console.Usagef("the CPU backend has no GPUs for \"--procs gpus\" to count\ngive a number")
	case o.Devices == nil:
		driver, err := ncclbind.OpenDriver()
		if err != nil {
			return err
		}
		gpus = len(driver.Devices)
	}
	if gpus%o.Ranks() != 0 {
		return console.Usagef("%d GPUs do not divide among processes of %d ranks each\n"+
			"change -g or -t, or give --procs a number", gpus, o.Ranks())
	}
	o.Job.Procs = gpus / o.Ranks()
	return nil
}

// IdleFlags has a note for each flag that was given and does nothing.
func (f *Job) IdleFlags() (notes []string) {
	for _, name := range []string{"nccl", "share-gpu", "show-algo", "tuning"} {
		if !f.options.OnGPUs() && f.cmd.Flags().Changed(name) {
			notes = append(notes, "--"+name+" has no effect on the CPU backend.")
		}
	}
	return notes
}
