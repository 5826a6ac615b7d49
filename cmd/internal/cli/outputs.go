package cli

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"ncclbench/launcher"
	"ncclbench/results"
)

// writingResults has no deadline: a pager may take its time.
var writingResults = launcher.Phase{Kind: launcher.Unbounded, Name: "the writing of results"}

// outputs sends records to every place that they were asked for. The sweep
// writes to it, and so does the watchdog when the job fails.
type outputs struct {
	mu       sync.Mutex
	writers  []results.Writer
	closers  []io.Closer
	progress *progressLine
	opened   atomic.Bool
	// open is set between Begin and End, and over once nothing more may be written.
	open, over bool
}

// add puts w first: files come before the terminal, so that a blocked pipe costs them no row.
func (o *outputs) add(w results.Writer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.opened.Store(true)
	o.writers = append([]results.Writer{w}, o.writers...)
	if c, ok := w.(io.Closer); ok {
		o.closers = append(o.closers, c)
	}
}

func (o *outputs) unopened() bool { return !o.opened.Load() }

// send gives a record to all the writers. One that fails is dropped, so that the others can still be ended properly.
func (o *outputs) send(open bool, write func(results.Writer) error) (err error) {
	o.progress.clear()
	o.open = open
	kept := o.writers[:0]
	for _, w := range o.writers {
		if failure := write(w); failure != nil {
			err = errors.Join(err, failure)
		} else {
			kept = append(kept, w)
		}
	}
	if o.writers = kept; err != nil {
		return fmt.Errorf("the results could not be written: %w\nif the disk is full, free some space; if a pipe was closed, let its reader take everything", err)
	}
	return nil
}

func (o *outputs) sendUnlessOver(open bool, write func(results.Writer) error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.over {
		return nil
	}
	return o.send(open, write)
}

func (o *outputs) Begin(run *results.Run) error {
	return o.sendUnlessOver(true, func(w results.Writer) error { return w.Begin(run) })
}

func (o *outputs) Row(row results.Row) error {
	return o.sendUnlessOver(true, func(w results.Writer) error { return w.Row(row) })
}

func (o *outputs) End(end results.End) error {
	return o.sendUnlessOver(false, func(w results.Writer) error { return w.End(end) })
}

// fail ends the current run with a failure. If none has begun, it begins
// unstarted first, unless that is nil, so that the failure is on record.
func (o *outputs) fail(unstarted *results.Run, why string) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.over {
		return nil
	}
	if o.over = true; !o.open && unstarted != nil {
		err = o.send(true, func(w results.Writer) error { return w.Begin(unstarted) })
	}
	if o.open {
		err = errors.Join(err, o.send(false, func(w results.Writer) error { return w.End(results.End{Time: time.Now(), Failure: why}) }))
	}
	return err
}

// close closes the files. It gives up on a writer that is blocked, rather than never exit.
func (o *outputs) close() (err error) {
	if !o.mu.TryLock() {
		return errors.New("the results could not be closed: writing them is blocked")
	}
	defer o.mu.Unlock()
	o.over = true
	o.progress.clear()
	for _, c := range o.closers {
		err = errors.Join(err, c.Close())
	}
	o.closers = nil
	return err
}
