package cli

import "runtime"

// The GPUs are driven from the process's main thread, as in nccl-tests. NCCL
// allocates as it enqueues, and on any other thread glibc grows the heap by a
// system call for each page, which would count as NCCL's time.

// Locking here, and only here, keeps the main goroutine on the main thread.
func init() { runtime.LockOSThread() }

var forMainThread = make(chan func())

// lendMainThread is called by the main goroutine, and never returns.
func lendMainThread() {
	for f := range forMainThread {
		f()
	}
}

func onMainThread(f func() error) error {
	done := make(chan error)
	forMainThread <- func() { done <- f() }
	return <-done
}
