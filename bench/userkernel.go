package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/results"
	"ncclbench/results/units"
)

// With --kernel a collective is one launch of the user's own kernel on each rank. Each process reads the file that its
// own command line names. Only digests and messages go from one process to another.

// compileTime is a generous guess at how long nvcc takes for one type.
const compileTime = 10 * time.Second

// A KernelPath is the path of a CUDA source file or a cubin.
type KernelPath string

// String is the file's name, since its folder may differ from host to host.
func (p KernelPath) String() string {
	if p == "" {
		return ""
	}
	return filepath.Base(string(p))
}

// whyNoUserKernelFor says why the seven arguments cannot describe a collective, and is empty if they can.
func whyNoUserKernelFor(collective string) string {
	if collective == results.AllToAllV.Name {
		return "a kernel gets one count, and its ranks each have their own"
	}
	return ""
}

// checkUserKernel refuses the settings that --kernel cannot go with, beyond those of any kernel.
func (c *Config) checkUserKernel() error {
	switch {
	case c.KernelFile == "":
		return nil
	case c.Implementation > 0:
		return Refusef("--kernel and -D %d each choose a kernel\n"+
			`give one of them, or compare the two with "ncclbench ab"`, c.Implementation)
	case len(c.Collectives) > 1:
		return Refusal("the kernel of --kernel carries out one collective\nname that one, such as allreduce")
	}
	return nil
}

// A kernelReport is what one process has made of the user's file.
type kernelReport struct {
	Host string
	File backend.KernelFile
	// Unusable says why the file cannot be used, if it cannot.
	Unusable string
}

// readUserKernel has every process read or compile the file of --kernel, and puts the kernel's digest on record.
func (s *Session) readUserKernel() error {
	c := &s.Config
	if c.KernelFile == "" {
		return nil
	}
	// The first process of each host goes first, so that the others find its cubins in the cache.
	goesFirst, err := scatter(s.Job, s.layout.Host, firstOnEachHost)
	if err != nil {
		return err
	}
	var mine, all kernelReport
	for _, isMyTurn := range []bool{goesFirst, !goesFirst} {
		s.Job.Enter(Phase{Name: "the compiling of --kernel", Expect: time.Duration(len(c.Types)) * compileTime})
		if isMyTurn {
			mine, err = s.kernelReport()
			if err != nil {
				return err
			}
		}
		all, err = Exchange(s.Job, mine, func(reports []kernelReport) (kernelReport, error) {
			return joinKernelReports(reports), nil
		})
		if err != nil {
			return err
		}
		if all.Unusable != "" {
			return Refusef("%s cannot be used: %s", c.kernelFlag(), all.Unusable)
		}
	}
	s.kernelFile = all.File
	c.Kernel = results.UserKernel(c.KernelFile.String(), all.File.Digest)
	if s.layout.KernelRead != nil {
		s.layout.KernelRead(c.Kernel)
	}
	if all.File.Warning != "" {
		s.notef("%s", all.File.Warning)
	}
	return s.fitUntypedKernel()
}

// firstOnEachHost takes each process's host, and tells each process whether it is the first there.
func firstOnEachHost(hosts []string) (isFirst []bool, _ error) {
	seen := map[string]bool{}
	for _, host := range hosts {
		isFirst = append(isFirst, !seen[host])
		seen[host] = true
	}
	return isFirst, nil
}

// kernelReport reads the file for the types that this NCCL and these GPUs have.
func (s *Session) kernelReport() (kernelReport, error) {
	var types []string
	for _, t := range s.Config.Types {
		if s.Lacks(backend.Feature(t.Name)) == "" {
			types = append(types, t.Name)
		}
	}
	file, err := s.Backend.ReadKernel(string(s.Config.KernelFile), types)
	if unusable, isUnusable := errors.AsType[backend.Unusable](err); isUnusable {
		return kernelReport{Host: s.layout.Host, Unusable: string(unusable)}, nil
	}
	return kernelReport{Host: s.layout.Host, File: file}, err
}

// joinKernelReports gives one report for the whole job. The report of a process that has not had its turn is empty.
func joinKernelReports(reports []kernelReport) kernelReport {
	joined := kernelReport{File: reports[0].File}
	joined.File.Unfit = map[string]string{}
	isOneHost := !slices.ContainsFunc(reports, func(r kernelReport) bool {
		return r.Host != "" && r.Host != reports[0].Host
	})
	for process, r := range reports {
		switch {
		case r.Unusable != "" && isOneHost && process == 0:
			return kernelReport{Unusable: r.Unusable}
		case r.Unusable != "":
			return kernelReport{Unusable: fmt.Sprintf("in process %d on %s, %s", process, r.Host, r.Unusable)}
		case r.File.Digest != "" && r.File.Digest != joined.File.Digest:
			return kernelReport{Unusable: fmt.Sprintf("the processes were given different kernels\n"+
				"process 0 on %s has %s, and process %d on %s has %s\n"+
				"give every host the same file, with the same headers of your own and the same NVCC_APPEND_FLAGS",
				reports[0].Host, results.ShortDigest(joined.File.Digest),
				process, r.Host, results.ShortDigest(r.File.Digest))}
		}
		maps.Copy(joined.File.Unfit, r.File.Unfit)
		joined.File.Warning = cmp.Or(joined.File.Warning, r.File.Warning)
	}
	return joined
}

// fitUntypedKernel leaves one type to a kernel that is no template, and so cannot be told the type: that which -d
// names, or float.
func (s *Session) fitUntypedKernel() error {
	c := &s.Config
	switch {
	case !s.kernelFile.Untyped || len(c.Types) == 1:
		return nil
	case !c.AllTypes:
		return Refusef("the kernel of %s is no template, so it has one type, and -d names %s\n"+
			"name its type, or make it a template of the type", c.kernelFlag(), units.Count(len(c.Types), "type"))
	}
	c.Types = []elem.Type{elem.Float32}
	s.notef("The kernel is no template, so it is taken to be for float; -d names another type.")
	return nil
}

// noteOnUserKernel tells a reader of a collective's results what ran in place of NCCL.
func (s *Session) noteOnUserKernel(collective string) string {
	return fmt.Sprintf("%s runs the kernel in %s, whose digest is %s. NCCL's own collective is not tested.",
		collective, string(s.Config.KernelFile), s.kernelFile.Digest)
}
