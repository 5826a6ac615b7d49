package kernels

import "slices"

// BlockThreads is the size of the kernels' blocks, BLOCK_THREADS in kernels.cu.
const BlockThreads = 544

// A Bundle is one kernel call for up to eight tasks. A call costs the host some microseconds, which is more than the
// GPU needs for a small task.
type Bundle struct {
	// Kernel indexes Names, and Blocks is the length of the grid.
	Kernel, Blocks int
	// Tasks is the kernel's argument. Only the first count of them are in use.
	Tasks [8]Task
	count int
}

// Bundles does the work of the launches, with the same result, in few calls.
func Bundles(launches []Launch) []Bundle {
	var list []Bundle
	for _, l := range launches {
		if len(list) == 0 || !list[len(list)-1].accepts(l) {
			list = append(list, Bundle{Kernel: l.kernel})
		}
		list[len(list)-1].add(l.task)
	}
	return list
}

// accepts reports whether a launch can join the bundle. A bundle's tasks run in no order, so they must not overlap.
func (b *Bundle) accepts(l Launch) bool {
	return l.kernel == b.Kernel && b.count < len(b.Tasks) && !slices.ContainsFunc(b.Tasks[:b.count], l.task.overlaps)
}

// add gives a task the next blocks of the bundle's grid.
func (b *Bundle) add(t Task) {
	b.Tasks[b.count] = t
	b.count++
	b.Blocks += int(t.blocks)
}

func (t Task) bytes() uint64 { return uint64(t.count*t.rows) * uint64(t.stream.Size) }

func (t Task) overlaps(other Task) bool {
	return t.address < other.address+other.bytes() && other.address < t.address+t.bytes()
}
