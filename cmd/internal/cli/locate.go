package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"ncclbench/bench/locate"
	"ncclbench/launcher"
	"ncclbench/launcher/fabric"
	"ncclbench/ncclbind/gpuinfo"
	"ncclbench/results"
	"ncclbench/results/matrix"
)

func locateCommand() command {
	return command{
		name:    "locate",
		summary: "Find the slow or faulty GPU, link or node by testing pairs",
		examples: []string{
			"ncclbench locate --procs gpus",
			"srun -N 64 --ntasks-per-node 8 ncclbench locate --by node --exclude-file bad-nodes",
		},
		declare: func(fs *pflag.FlagSet) action {
			s := &search{threshold: locate.DefaultThreshold}
			group(fs, "Search", func() {
				choices := []string{locate.ByGPU, locate.ByNode, locate.ByRail}
				define(fs, &s.by, oneOf("member", choices...), "by", "", "", "the `members` to pair: gpu, node or rail; by default what suits the job")
				suggest(fs, "by", choices...)
				fs.BoolVar(&s.exhaustive, "exhaustive", false, "test every pair, however large the job")
				define(fs, &s.size, parseSize, "size", "", "", "the all-reduce's `size` (default 64M; 4M on the CPU backend)")
				fs.Var(&s.threshold, "threshold", "how far below its peers a suspect must be, in percent")
			})
			group(fs, "Output", func() {
				s.files.declare(fs)
				fs.StringVar(&s.excludeFile, "exclude-file", "", "write the suspects' hosts to `FILE`, for Slurm's --exclude")
			})
			s.flags = declareJobFlags(fs, ncclUsage)
			return func(c console, args []string) error {
				switch {
				case len(args) > 0:
					return usagef("locate takes no arguments, but got %q", args[0])
				case s.threshold <= 0 || s.threshold >= 100:
					return usagef("--threshold must be above 0 and below 100")
				case fs.Changed("size") && s.size < 4:
					return usagef("--size must hold at least one float")
				}
				if err := s.flags.settle(1); err != nil {
					return err
				}
				if s.size = cmp.Or(s.size, 64<<20); !fs.Changed("size") && !s.flags.onGPUs() {
					s.size = 4 << 20
				}
				s.console, s.out.progress = c, newProgressLine(c.stderr)
				return (&alarm{console: c, out: &s.out, files: &s.files}).run(s.flags.options, s.work)
			}
		},
	}
}

// A search is one process's part in the locate command.
type search struct {
	console
	flags       *jobFlags
	by          string
	exhaustive  bool
	size        int64
	threshold   percentage
	files       fileFlags
	excludeFile string

	job  *launcher.Job
	seat *seat
	out  outputs
	// run is filled in on process 0.
	run results.Run
}

func (s *search) work(job *launcher.Job) (err error) {
	if s.job = job; job.Index == 0 {
		if err := s.openOutputs(); err != nil {
			return err
		}
	}
	layout, err := s.layOut()
	// Process 0 searches, and the others test the pairs that it hands them.
	for more := job.Index != 0; more && err == nil; {
		_, more, err = s.testRound(nil)
	}
	if err != nil || job.Index != 0 {
		return err
	}
	if err := s.out.Begin(&s.run); err != nil {
		return err
	}
	found, err := locate.Search(layout, locate.Options{Exhaustive: s.exhaustive, Threshold: float64(s.threshold)}, s.testPairs)
	if err == nil {
		_, _, err = s.testRound(nil)
	}
	if err != nil {
		return err
	}
	job.Enter(writingResults)
	err = errors.Join(s.out.End(results.End{Time: time.Now(), Suspects: found.Suspects, Notes: found.Notes}), s.files.finish(&s.out))
	if s.excludeFile != "" {
		hosts := locate.Exclude(layout.Survey, found.Suspects)
		if hosts != "" {
			hosts += "\n"
		}
		err = errors.Join(err, os.WriteFile(s.excludeFile, []byte(hosts), 0o666))
	}
	if err != nil || len(found.Suspects) == 0 {
		return err
	}
	return exitWith(exitCheckFailed)
}

func (s *search) openOutputs() error {
	width := 0
	if f, ok := s.stdout.(*os.File); ok {
		width, _, _ = term.GetSize(int(f.Fd())) // it fails, and gives no width, for anything but a terminal
	}
	s.out.add(matrix.New(s.stdout, max(0, width)))
	if s.excludeFile != "" {
		file, err := os.OpenFile(s.excludeFile, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return usagef("--exclude-file: %w\nchoose a path that can be written", err)
		}
		defer file.Close()
	}
	return s.files.open(&s.out)
}

// layOut gathers the job's ranks and links. Process 0 gets the members to test.
func (s *search) layOut() (layout locate.Layout, err error) {
	f := s.flags
	if f.onGPUs() {
		gpuinfo.Start()
	}
	s.job.Enter(launcher.Phase{Name: "the loading of CUDA and NCCL"})
	if s.seat, err = takeSeat(s.job, f); err != nil {
		return layout, err
	}
	shared := map[string]string{"--size": results.Bytes(s.size), "--inject": f.inject.String(), "ranks in a process": fmt.Sprint(len(s.seat.ranks))}
	muster, err := s.seat.agree(s.job, f, shared, os.Environ())
	if err != nil {
		return layout, err
	}
	c := s.seat.context(s.job, f, muster)
	var node fabric.Node
	if f.onGPUs() {
		facts := s.seat.quickFacts(s.job, os.Environ())
		node, c.Driver = fabric.Describe(facts), facts.GPUs.Driver
	}
	err = launcher.Gather(s.job, node, func(nodes []fabric.Node) (err error) {
		if f.inject.Kind != "" && f.inject.Rank >= len(muster.all) {
			return usagef("--inject %v names no rank of this job, whose ranks are 0 to %d", f.inject, len(muster.all)-1)
		}
		link := fabric.New(nodes).Link
		if !f.onGPUs() {
			link = nil
		}
		if layout, err = locate.NewLayout(muster.all, s.by, link); err != nil {
			return usagef("%w", err)
		}
		return nil
	})
	for _, warning := range muster.warnings {
		s.warnf("%s", warning)
	}
	c.Injected = f.inject.String()
	s.run = results.Run{
		Collective: "all_reduce", Start: time.Now(), Context: c, Survey: &layout.Survey,
		Settings: results.Settings{Threads: f.threads, GPUs: f.gpus, MinBytes: s.size, MaxBytes: s.size, Warmup: 1, Iters: pairIters, Aggregate: 1, Checks: 1, Average: 1},
	}
	if f.split.String() != "" {
		s.run.Notes = append(s.run.Notes, "NCCL_TESTS_SPLIT has no effect on a search.")
	}
	return layout, err
}
