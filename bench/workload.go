package bench

import (
	"time"

	"ncclbench/results"
)

// A Workload is one kind of run, such as a sweep or a burn. Its value holds its own options, as plain data that
// survives JSON. What all workloads share, such as the ranks and the buffers' sizes, is in the Config.
//
// Every process of a job calls Prepare, opens a Session with the Needs that it got, and calls Session.Run.
type Workload interface {
	// Kind is the kind of the runs that the workload records.
	Kind() results.Kind
	// Name is the Collective of the first run that the workload will record.
	Name(c *Config) string
	// Table lists the workload's own options. The processes of a job must agree on them.
	Table() Table
	// Prepare refuses options that cannot work, fits the config to the workload, and says what the session must
	// provide. No GPU has been touched yet.
	Prepare(c *Config, job Job, layout Layout) (Needs, error)
	// Run does the work, and on process 0 writes its records through the session. A check that fails is no error
	// here: it goes into the records, and Session.Run finds it there.
	Run(s *Session) error
}

// Needs are what a workload asks of its session. The zero value asks for one communicator and one pair of buffers.
type Needs struct {
	// LikeNCCLTests gives NCCL the settings that nccl-tests gives it, and that users' jobs run without.
	LikeNCCLTests bool
	// PlainBuffers takes unregistered buffers from CUDA, as a job does, and not from NCCL's allocator.
	PlainBuffers bool
	// Steering lets the workload choose NCCL's algorithm and protocol, where NCCL allows it.
	// The user's tuner plugin is then not used.
	Steering bool
	// OwnCommunicators leaves the making of every communicator to the workload.
	OwnCommunicators bool
	// SideBySide is how many operations of the largest size each buffer must hold, each with a Margin.
	// With 0 the buffers are as large as nccl-tests'.
	SideBySide int64
	// KeepNamedReductions keeps a type and a reduction that were both asked for by name, even in a collective that
	// was only one of "all" and that NCCL may fail to run with them.
	KeepNamedReductions bool
	// NoTelemetry leaves NVML and the NICs' counters unread.
	NoTelemetry bool
	// LogAlgorithms has NCCL log its choice for every operation, and puts the choice into each row.
	// The logging slows the operations down.
	LogAlgorithms bool
	// Notes go on record with every run.
	Notes []string
}

// Prepare checks a workload's options and the config, and returns what the workload needs of its session.
// Every process calls it. It may change the config.
func Prepare(w Workload, c *Config, job Job, layout Layout) (Needs, error) {
	if c.OneSided > 0 && w.Kind() != results.KindSweep {
		return Needs{}, Refusef("-H applies only to a sweep")
	}
	c.settleKernel()
	if c.Kernel != "" && w.Kind() != results.KindSweep && w.Kind() != results.KindBurn {
		return Needs{}, Refusef("%s applies only to a sweep or a burn", c.kernelFlag())
	}
	if err := w.Table().CheckRanges(); err != nil {
		return Needs{}, err
	}
	needs, err := w.Prepare(c, job, layout)
	if err != nil {
		return Needs{}, err
	}
	return needs, c.Settle()
}

// Unstarted is the run that goes on record when a job fails before the workload has begun a run of its own.
func Unstarted(w Workload, c *Config) *results.Run {
	return &results.Run{Kind: w.Kind(), Collective: w.Name(c), Start: time.Now(), Settings: c.Settings}
}
