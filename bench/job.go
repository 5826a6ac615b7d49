package bench

import (
	"encoding/json"
	"time"

	"ncclbench/bench/internal/workload"
)

// A Job is the processes that run a sweep together.
type Job interface {
	// Index is this process's number, from 0, and Size counts the processes.
	Index() int
	Size() int
	// Exchange is called by every process. combine runs on process 0, with
	// everyone's value in order, and returns a reply for each.
	Exchange(mine json.RawMessage, combine func(all []json.RawMessage) ([]json.RawMessage, error)) (json.RawMessage, error)
	// Enter says what the process does next, which restarts its deadline.
	Enter(Phase)
}

// A Phase is one stretch of a process's work.
type Phase struct {
	// Name follows "during" in reports: "communicator set-up".
	Name string
	// Collective is empty during set-up and teardown.
	Collective string
	Size       int64
	// Expect is a generous guess at how long it takes.
	Expect time.Duration
}

func barrier(job Job) error {
	_, err := workload.Exchange(job, 0, func([]int) (int, error) { return 0, nil })
	return err
}
