// Package live follows the recordings of a job that is running, from the first pages of their files.
//
// A Process is one file that is read again and again. A Watch follows all of a job's, and gives a View of each group's
// pace and of who is behind. It only describes: package diagnosis judges.
package live

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ncclbench/results/trace/recording"
)

// Files lists the recordings in a folder. A folder that cannot be read has none.
func Files(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), recording.Extension) && entry.Type().IsRegular() {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// A Process is the file of one process.
type Process struct {
	Path string
	// State is from the last reading that succeeded, and has no Ops. It is nil before the first.
	State *recording.Recording

	// read is the time of the last reading. beat is that of the last reading that found a new heartbeat, or of the first.
	read, beat time.Time
	// provenAt is the latest time after which the process is known to have run.
	provenAt time.Time
}

// Read reads the file again. It opens the file anew, since a network file system may show no change otherwise.
func (p *Process) Read() error {
	state, err := readState(p.Path)
	if err != nil {
		// A file that has been removed shows no more heartbeats.
		p.read = time.Now()
		return err
	}
	p.update(state, time.Now())
	return nil
}

func readState(path string) (*recording.Recording, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return recording.ReadState(file)
}

func (p *Process) update(state *recording.Recording, now time.Time) {
	switch {
	case p.State == nil:
		p.beat = now
	case state.Alive > p.State.Alive:
		p.beat, p.provenAt = now, p.read
	}
	p.State, p.read = state, now
}

// Silence is for how long the readings have found no new heartbeat.
func (p *Process) Silence() time.Duration { return p.read.Sub(p.beat) }

// IsRunning reports whether the process has run between the last two readings, and those were a few seconds apart at
// most. The file of a process that was killed in a wait shows that wait for ever.
func (p *Process) IsRunning() bool {
	const recent = 3 * time.Second
	return p.State != nil && !p.State.Exited && p.Silence() == 0 && p.read.Sub(p.provenAt) < recent
}

// ReadAll reads files, and leaves out those that cannot be read.
func ReadAll(paths []string) []*Process {
	var processes []*Process
	for _, path := range paths {
		processes = append(processes, &Process{Path: path})
	}
	readSideBySide(processes)
	return slices.DeleteFunc(processes, func(p *Process) bool { return p.State == nil })
}

// readSideBySide reads many files, whose time on a network file system is mostly the wait for its server.
func readSideBySide(processes []*Process) {
	const atOnce = 16
	var readers sync.WaitGroup
	for first := range min(atOnce, len(processes)) {
		readers.Go(func() {
			for i := first; i < len(processes); i += atOnce {
				_ = processes[i].Read() // the last state stands, and the answer tells of files that stay unreadable
			}
		})
	}
	readers.Wait()
}
