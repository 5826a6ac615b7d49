// Package store writes and reads ncclbench's saved format: JSON lines, one for
// the start of each run, one for each row and one for each run's end.
// docs/formats.md describes it.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"ncclbench/results"
)

// Format is the version that this release writes, and the newest that it reads.
// Adding a field does not raise it; changing a meaning does.
const Format = 1

// A Record is one line. Exactly one of its fields is set.
type Record struct {
	Run *results.Run `json:"run,omitempty"`
	Row *results.Row `json:"row,omitempty"`
	End *results.End `json:"end,omitempty"`
}

// Every run names the format, so that files can be joined with cat.
type line struct {
	Format int `json:"ncclbench,omitempty"`
	Record
}

// NewWriter returns a writer that gives w each record in a single Write and
// buffers nothing, so a killed process loses no finished row.
func NewWriter(w io.Writer) results.Writer {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return writer{enc}
}

type writer struct{ enc *json.Encoder }

func (w writer) Begin(run *results.Run) error {
	head := *run
	head.Rows, head.End = nil, nil
	return w.write(line{Format, Record{Run: &head}})
}

func (w writer) Row(row results.Row) error { return w.write(line{Record: Record{Row: &row}}) }
func (w writer) End(end results.End) error { return w.write(line{Record: Record{End: &end}}) }

func (w writer) write(l line) error {
	if err := w.enc.Encode(l); err != nil {
		return fmt.Errorf("saving results: %w", err)
	}
	return nil
}

// A File is a results.Writer that saves to a path.
type File struct {
	writer
	file *os.File
	// created says that the file is ours, and stale that it still holds older results.
	created, stale bool
	begun          bool
}

// ErrBusy is wrapped by the error for a file that another File has open.
var ErrBusy = errors.New("another run is saving to it")

// Create opens path for saving, so that a bad path fails before anything is
// measured. An existing file is refused with an error that wraps fs.ErrExist,
// unless overwrite is set; even then it is emptied only when the first run
// begins. A pipe or a device is always accepted.
func Create(path string, overwrite bool) (*File, error) {
	f := &File{created: true}
	var err error
	f.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		info, statErr := os.Stat(path)
		f.created, f.stale = false, statErr == nil && info.Mode().IsRegular()
		if f.stale && !overwrite {
			return nil, fmt.Errorf("cannot save to %s: %w", path, fs.ErrExist)
		}
		f.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot save to %s: %w", path, errors.Unwrap(err))
	}
	// A file system that cannot lock fails in other ways, and is used all the same.
	if (f.created || f.stale) && errors.Is(syscall.Flock(int(f.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("cannot save to %s: %w", path, ErrBusy), f.file.Close())
	}
	f.writer = NewWriter(f.file).(writer)
	return f, nil
}

// Begin starts a run.
func (f *File) Begin(run *results.Run) error {
	if f.stale && !f.begun {
		if err := f.file.Truncate(0); err != nil {
			return fmt.Errorf("saving results: %w", err)
		}
	}
	f.begun = true
	return f.writer.Begin(run)
}

// Close closes the file. If Create made it and no run began, it is removed, so
// that it does not stand in the way of the next attempt.
func (f *File) Close() error {
	if err := f.file.Close(); err != nil {
		return fmt.Errorf("saving results: %w", err)
	}
	if f.created && !f.begun {
		return os.Remove(f.file.Name())
	}
	return nil
}
