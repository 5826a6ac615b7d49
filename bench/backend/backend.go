// Package backend is the contract between a workload and whatever runs its operations: NCCL on GPUs (package
// ncclbind), or ranks on the CPU (package host).
//
// A workload describes its work as plain data, and a Backend carries it out. A Group says who takes part, a Batch is
// operations to be timed, a Segment is data to be written or checked, a Burst is operations to be checked with no wait
// between them, and a Change makes or ends a communicator. Every backend has every method. What one cannot do, it
// says through Lacks, and the caller asks before it tries.
package backend

// A Backend drives the ranks of one process. Slices in its arguments and results are indexed by local rank.
//
// The usual order of calls is Attach, Connect, Allocate, then any number of Fill, Run and Check, and then Close. One
// goroutine calls all the methods but Progress and Abort, which any goroutine may call at any time.
type Backend interface {
	// Devices lists what each rank runs on.
	Devices() []Device
	// Lacks says why a feature cannot be used, or returns nil if it can. A feature that the backend does not know
	// cannot be used. Whether buffers can be registered may show only after Allocate.
	Lacks(Feature) error

	// Attach readies the devices for a group, and returns what the group's other processes need to reach this one.
	Attach(Group) (endpoint []byte, err error)
	// Connect creates the communicators, given the endpoints of the group's processes in order. The caller leaves
	// out the endpoints that are empty.
	Connect(endpoints [][]byte) error
	// Disconnect destroys the communicators, keeps the buffers, sets Group.Peers, and returns a new endpoint for
	// Connect. It needs the feature PeerLimit.
	Disconnect(peers int) (endpoint []byte, err error)
	// Split divides the group's ranks into further communicators, at most one for each rank. Every process calls
	// it. The communicators of the first call have the Kind.Split 1, and so on. It needs the feature Splitting.
	Split([]Membership) error
	// NewID gives a communicator's id for a Create or, in the process of rank 0, for a Grow.
	NewID(Act) ([]byte, error)
	// Change has all the local ranks that take part act at once, and gives each rank's time in seconds. It needs
	// Group.Bare.
	Change(Change) ([]float64, error)

	// FreeMemory gives the bytes that are left on each rank's device.
	FreeMemory() ([]int64, error)
	// Allocate gives each rank its two buffers, whose sizes are indexed by Buffer.
	Allocate(bytes [2]int64) error
	// Load readies each rank to compute beside its operations, for Batch.Loads and Step.Loads. It follows Attach.
	Load(Load) error
	// ReadKernel reads or compiles the user's kernel for some types, which are named as -d names them. It needs the
	// feature PeerPointers, and may return an Unusable.
	ReadKernel(path string, types []string) (KernelFile, error)
	// LoadKernels readies the kernels that calls with the verb Launch will run. Every process calls it once, when the
	// buffers have become symmetric windows. It needs the feature PeerPointers, and may return an Unusable.
	LoadKernels([]Kernel) error

	// Fill writes each rank's segments, in order.
	Fill([][]Segment) error
	// Run runs a batch, and waits until it is done.
	Run(Batch) ([]Timing, error)
	// Check counts the wrong elements in each rank's segments.
	Check([][]Segment) ([]Verdict, error)
	// Stream runs the bursts in turn, and returns an outcome for each of their operations, in order. The faults are
	// as in a Batch.
	Stream(bursts []Burst, faults []Fault) ([]Outcome, error)

	// Steer chooses NCCL's algorithm, protocol and channels for the batches that follow. It has an effect only with
	// Group.Steered.
	Steer(Choice)
	// Steered tells what NCCL has offered, and has been given, since the last call of Steer.
	Steered() Steered

	// Progress counts the operations that each rank has issued in the current batch.
	Progress() []int64
	// Abort stops operations that will never finish. Only Close may follow it.
	Abort()
	// Close destroys the communicators and frees the buffers.
	Close() error
}

// A Device is what one rank runs on.
type Device struct {
	// Index is CUDA's number for the device, among the devices that this process can see.
	Index int
	Name  string
	// BusID is the PCI domain, bus and slot, as in "0000:05:00".
	BusID string
	// UUID is the same for ranks that draw on the same memory.
	UUID string
	// HostMemory is set if the device has no memory of its own, and uses the host's, as in a DGX Spark.
	HostMemory bool
}

// An Error is a failure that belongs to certain ranks of this process.
type Error struct {
	// Ranks lists local ranks.
	Ranks []int
	Text  string
}

func (e *Error) Error() string { return e.Text }
