package recording

import (
	"cmp"
	"slices"
	"time"

	"ncclbench/results/trace/recording/internal/layout"
)

// abortTakes is the longest that an abort is taken to need, from ending the kernels to closing the communicator.
const abortTakes = 3 * time.Second

// settle draws what follows from all the operations together. It keeps in Ops those that are open, and those of the
// ring's last lap from number wanted on.
func (f *file) settle(ops []numberedOp, wanted uint64) {
	newest := f.state.Taken
	if len(ops) > 0 {
		newest = max(newest, ops[len(ops)-1].number+1)
	}
	first := max(wanted, newest-min(newest, uint64(f.header.Slots)))
	for i := range ops {
		op := &ops[i]
		op.comm.include(&op.Op, op.number >= f.state.Taken)
		if !f.Copied {
			f.Alive = max(f.Alive, op.Since())
		}
	}
	f.Ops = make([]Op, 0, len(ops))
	for i := range ops {
		op := &ops[i]
		if op.Open() && op.Kernel > 0 && op.Kernel <= op.comm.endedKernels {
			op.Stage = Done
		}
		if f.onNetwork[op.number] == op.comm && op.At[Done] <= duration(f.state.Alive) {
			op.setOnNetwork()
		}
		if op.Open() && !op.IsPointToPoint() && op.Replay == 0 && op.Seq != Unknown {
			op.Comm.Finished = min(op.Comm.Finished, op.Seq)
		}
		if op.number >= first || op.Open() {
			f.Ops = append(f.Ops, op.Op)
		}
	}
	f.Lost.Earlier = first > 0
	f.Lost.Operations = max(f.operationsMade(ops, newest)-int64(len(f.Ops)), 0)

	byComm := map[*Comm][]*Op{}
	for i := range f.Ops {
		op := &f.Ops[i]
		byComm[op.Comm] = append(byComm[op.Comm], op)
	}
	for _, comm := range f.comms {
		own := byComm[comm.Comm]
		comm.Oldest = oldestOpen(own)
		comm.setWaited(f.Alive)
		comm.markAborted(own, f.Exited && f.ExitCode == 0)
		markEarlyEnds(own)
		dropLateTimes(own)
	}
}

// operationsMade counts the process's operations below number end. After the state's, each number is one, unless the
// ring passed over an older operation with it.
func (f *file) operationsMade(ops []numberedOp, end uint64) int64 {
	made := count(f.state.Operations) + count(end-f.state.Taken)
	for _, op := range ops {
		passesBelow := func(number uint64) int64 {
			return count((max(number, op.number+1) - op.number - 1) / uint64(f.header.Slots))
		}
		made -= passesBelow(end) - passesBelow(f.state.Taken)
	}
	return made
}

func (o *Op) setOnNetwork() {
	o.OnNetwork = true
	if o.Stage == Done {
		o.Stage, o.At[Done], o.GPUStart, o.GPUTime = Running, 0, 0, 0
	}
}

// markEarlyEnds sets EndsEarly and MayStillRun on a communicator's operations.
func markEarlyEnds(ops []*Op) {
	var lastBegun int64
	transfers := map[int64]int{}
	for _, op := range ops {
		if op.Stage >= Running {
			lastBegun = max(lastBegun, op.Kernel)
		}
		if op.IsPointToPoint() {
			transfers[op.Kernel]++
		}
	}
	for _, op := range ops {
		if op.IsPointToPoint() {
			op.EndsEarly = op.Kernel > 0 && transfers[op.Kernel] > 1
		} else {
			op.EndsEarly = op.Algorithm != "" && op.Algorithm != "RING"
		}
		op.MayStillRun = op.EndsEarly && op.Stage == Done && op.Kernel == lastBegun
	}
}

// include brings a communicator up to date with one of its operations, which may have moved on since the state was
// written. isNew says that the state does not count the operation.
func (c *comm) include(op *Op, isNew bool) {
	c.LastCall = max(c.LastCall, op.At[Called])
	c.Progress = max(c.Progress, op.At[Running], op.At[Done])
	if op.Stage >= Running {
		// A communicator's kernels run one after another.
		c.endedKernels = max(c.endedKernels, op.Kernel-1)
	}
	if isNew && op.Captured {
		c.Captures++
	}
	switch {
	case op.IsPointToPoint():
		c.includeTransfer(op, isNew)
	case op.Replay == 0:
		c.Collectives = max(c.Collectives, op.Seq+1)
		if op.Stage == Done {
			c.Finished = max(c.Finished, op.Seq+1)
		}
	case isNew && op.Blind == Followed:
		c.Replayed++
	}
	if isNew && op.Blind != Hidden && op.Blind != Damage {
		c.Blind = cmp.Or(c.Blind, op.Blind)
	}
}

func (c *comm) includeTransfer(op *Op, isNew bool) {
	if isNew && op.Replay == 0 {
		c.Transfers++
	}
	if op.Seq == Unknown || op.Peer == Unknown {
		return
	}
	link := Link{Peer: op.Peer, Send: op.Verb == "send"}
	at, found := slices.BinarySearchFunc(c.Links, link, compareLinks)
	if !found && len(c.Links) >= layout.MostLinks {
		return
	}
	if !found {
		c.Links = slices.Insert(c.Links, at, link)
	}
	c.Links[at].Calls = max(c.Links[at].Calls, op.Seq+1)
}

// oldestOpen gives the open operation that the others wait behind. That is the first, except that a call is seen before
// the replays that were queued ahead of it, and has no kernel until they have begun.
func oldestOpen(ops []*Op) *Op {
	var oldest *Op
	for _, op := range ops {
		if !op.Open() {
			continue
		}
		if oldest == nil || op.Kernel > 0 && (oldest.Kernel == 0 || op.Kernel < oldest.Kernel) {
			oldest = op
		}
	}
	return oldest
}

func (c *Comm) setWaited(alive time.Duration) {
	var since time.Duration
	waits := c.Oldest != nil
	if waits {
		since = c.Oldest.Since()
	}
	for _, link := range c.Links {
		if link.Waits() {
			waits = true
			since = max(since, link.Changed)
		}
	}
	if waits {
		c.Waited = max(cmp.Or(c.Closed, alive)-max(since, c.Progress), 0)
	}
}

// markAborted marks the operations from the first that began before an abort could have, and ended after. A long
// wait was only a pause if the process then called and finished more in the communicator, and exitedWell.
func (c *Comm) markAborted(ops []*Op, exitedWell bool) {
	if c.Closed == 0 {
		return
	}
	abort := c.Closed - abortTakes
	// wentOn is when the process made the last call that is known to have run its course.
	var wentOn time.Duration
	for _, op := range ops {
		if exitedWell && op.Stage == Done {
			wentOn = max(wentOn, op.At[Called])
		}
	}
	cutShort := false
	for _, op := range ops {
		if op.At[Done] > max(abort, wentOn) && op.At[Running] > 0 && op.At[Done]-op.At[Running] > abortTakes {
			cutShort = true
		}
		op.MaybeAborted = cutShort && op.Stage == Done
		// A launch that only the abort ended has no kernel for that reason, and was blocked until then.
		wasBlocked := op.At[Launching] > 0 && op.At[Launched]-op.At[Launching] > abortTakes
		if op.Blind == Hidden && wasBlocked && op.At[Launched] > abort {
			op.Stage, op.At[Launched], op.Blind = Launching, 0, c.Blind
		}
	}
}

// dropLateTimes clears the GPU times that are later than those of a later kernel. NCCL keeps the times of 64
// operations, so when its poller is further behind than that, an operation gets a later one's.
func dropLateTimes(ops []*Op) {
	timed := slices.DeleteFunc(slices.Clone(ops), func(op *Op) bool { return op.GPUStart == 0 })
	slices.SortStableFunc(timed, func(a, b *Op) int { return cmp.Compare(a.Kernel, b.Kernel) })
	// laterStart is the earliest start of the kernels after the current one, and earliest includes the current one.
	var kernel, laterStart, earliest int64
	for _, op := range slices.Backward(timed) {
		if op.Kernel != kernel {
			kernel, laterStart = op.Kernel, earliest
		}
		if earliest == 0 || op.GPUStart < earliest {
			earliest = op.GPUStart
		}
		if laterStart > 0 && op.GPUStart+int64(op.GPUTime) > laterStart {
			op.GPUStart, op.GPUTime = 0, 0
		}
	}
}
