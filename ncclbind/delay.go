package ncclbind

// #include "core.h"
import "C"

import (
	"fmt"
	"time"

	"ncclbench/bench/backend"
	"ncclbench/ncclbind/internal/delay"
)

const (
	// headStart is how long a rank is held up. It is long beside the skew with which processes leave a barrier, and
	// lets the host enqueue what follows before the kernels run.
	headStart = time.Millisecond
	// slowestFill is in bytes a second. A late rank waits for as long again as its fills could take, or they might
	// stay ahead of a peer's kernel that has not waited for them.
	slowestFill = 200e9
	// kernelStart is time enough for a kernel that has been launched to take its multiprocessors.
	kernelStart = 20 * time.Microsecond
)

// loadDelays gives each local rank what it takes to act out a backend.Delay.
func (g *GPUs) loadDelays() error {
	for local, t := range g.singles {
		module, err := g.loadModule(local, delay.PTX)
		if err != nil {
			return err
		}
		d := &g.ranks[local].delay
		if d.hold_up, err = t.function(module, delay.HoldUp); err != nil {
			return err
		}
		if d.crowd, err = t.function(module, delay.Crowd); err != nil {
			return err
		}
		d.threads = delay.CrowdThreads
		d.flag_bytes = delay.FlagBytes
		if err := t.err(C.nb_prepare_delay(t.c, delay.CrowdBlocksEach, delay.MemoryBytes)); err != nil {
			return err
		}
	}
	return nil
}

// obstacleToSlowing says why a rank cannot be slowed down inside one of the kernels that have been loaded: the kernel
// takes so many of a multiprocessor's registers that no block of delay.Crowd fits beside it.
func (g *GPUs) obstacleToSlowing() error {
	// A multiprocessor has this many registers, and gives them to threads in eights.
	const registers, unit = 64 << 10, 8
	for _, kernel := range g.kernels {
		for local, t := range g.singles {
			crowd, err := t.limitsOf(g.ranks[local].delay.crowd)
			if err != nil {
				return err
			}
			crowdRegisters := (int(crowd.registers) + unit - 1) / unit * unit
			most := (registers - delay.CrowdThreads*crowdRegisters) / C.NB_KERNEL_THREADS / unit * unit
			for _, function := range kernel[local].functions {
				if function == nil {
					continue
				}
				limits, err := t.limitsOf(function)
				if err != nil {
					return err
				}
				if int(limits.registers) > most {
					// nvcc ignores -maxrregcount for a kernel that has launch bounds.
					return fmt.Errorf("it takes %d registers for each thread, and with over %d nothing can run "+
						"beside it; compile it with NVCC_APPEND_FLAGS=-maxrregcount=%[2]d and no __launch_bounds__",
						limits.registers, most)
				}
			}
		}
	}
	return nil
}

// limitsOf asks the driver about a function of the team's first rank.
func (t team) limitsOf(function C.nb_handle) (limits C.nb_limits, err error) {
	err = t.err(C.nb_limits_of(t.c, function, &limits))
	return limits, err
}

// holdUpIfLate keeps the stream of a late rank busy ahead of a burst's fills, if that rank is one of the team's.
func (s *teamStream) holdUpIfLate(burst backend.Burst) error {
	late := burst.Delay.Rank - s.group.First
	if burst.Delay.Kind != backend.Late || late < s.team.first || late >= s.team.end() {
		return nil
	}
	var bytes int64
	for _, step := range burst.Steps {
		for _, operation := range step.Operations {
			for _, segment := range operation.Parts[late].Before {
				bytes += segment.Count * segment.Rows * operation.Type.Size
			}
		}
	}
	return s.holdUp(late, headStart+time.Duration(float64(bytes)/slowestFill*float64(time.Second)))
}

// enqueueSlowed enqueues the launch of a kernel, and slows one rank of the group down inside it.
func (s *teamStream) enqueueSlowed(steps []backend.Step, rank int) error {
	// The slowed rank's kernel must start as it is launched, to be running when the crowd comes.
	if err := s.awaitRest(); err != nil {
		return err
	}
	slowed := rank - s.group.First
	for local := s.team.first; local < s.team.end(); local++ {
		if local == slowed {
			continue
		}
		if err := s.holdUp(local, headStart); err != nil {
			return err
		}
	}
	if err := s.enqueueSteps(steps); err != nil {
		return err
	}
	if slowed < s.team.first || slowed >= s.team.end() {
		return nil
	}
	// The crowd stays until the others have had a head start of their own.
	t := s.singles[slowed]
	return t.err(C.nb_crowd(t.c, C.uint64_t(kernelStart), C.uint64_t(2*headStart)))
}

// awaitRest returns when the team's streams are idle, and no crowd is left to disturb what follows.
func (s *teamStream) awaitRest() error {
	if err := s.team.wait(); err != nil {
		return err
	}
	return s.team.err(C.nb_await_crowds(s.team.c))
}

// holdUp keeps a local rank's stream busy for a time.
func (g *GPUs) holdUp(local int, duration time.Duration) error {
	t := g.singles[local]
	return t.err(C.nb_hold_up(t.c, C.uint64_t(duration)))
}
