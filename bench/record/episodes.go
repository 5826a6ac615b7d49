package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
)

// speakerTime is how long the record that has claimed an episode may take to describe it, before it counts as dead.
const speakerTime = 30 * time.Second

// An episode is one stall of one job, which one record has looked into for all.
type episode struct {
	// Comms has the hashes of the job's communicators. They tell it from other jobs in the folder.
	Comms []uint64
	// Told says that the user was told of a stall. Otherwise the job was idle, and nobody was seen to wait.
	Told bool

	number int
	path   string
	over   bool
}

// covers reports whether a process belongs to the episode's job.
func (e *episode) covers(state *recording.Recording) bool {
	return slices.ContainsFunc(state.Comms, func(comm *recording.Comm) bool {
		_, found := slices.BinarySearch(e.Comms, comm.Hash)
		return found
	})
}

// tryEnding calls hasEnded, and marks the episode as over if that returns true. Only one record at a time may ask, so
// tryEnding does nothing and returns false while another is asking.
func (e *episode) tryEnding(hasEnded func() bool) (tried bool) {
	asking := e.path + ".asking"
	if errors.Is(claim(asking), fs.ErrExist) {
		return false
	}
	if hasEnded() {
		e.over = true
		_ = claim(e.path + ".over") // where the folder takes no file, no other record knows the episode
	} else {
		_ = os.Remove(asking) // likewise
	}
	return true
}

func (e *episode) isOver() bool {
	if !e.over {
		_, err := os.Stat(e.path + ".over")
		e.over = err == nil
	}
	return e.over
}

// A journal is a series of episodes that all of a folder's records share, as files that are numbered from 0. Whoever
// makes the next file describes the next episode, and the others wait for that before they add one.
type journal struct {
	// stem is the files' path, up to the number.
	stem     string
	episodes []*episode
	// awaited is when the next file was first found to be claimed and not yet written.
	awaited time.Time
}

func (j *journal) nextPath() string { return fmt.Sprint(j.stem, len(j.episodes)) }

// update reads the episodes that others have added. It returns false while one is still being described.
func (j *journal) update() (complete bool) {
	for {
		e := &episode{number: len(j.episodes), path: j.nextPath()}
		text, err := os.ReadFile(e.path)
		if err != nil {
			return true
		}
		if json.Unmarshal(text, e) != nil {
			if j.awaited.IsZero() {
				j.awaited = time.Now()
			}
			if time.Since(j.awaited) < speakerTime {
				return false
			}
		}
		j.episodes, j.awaited = append(j.episodes, e), time.Time{}
	}
}

// begun counts the episodes as of the last update, with any that is still being described.
func (j *journal) begun() int {
	if j.awaited.IsZero() {
		return len(j.episodes)
	}
	return len(j.episodes) + 1
}

// find returns the latest episode, from number first on, that matches and is not over. It returns nil if there is none.
func (j *journal) find(first int, matches func(*episode) bool) *episode {
	for _, e := range slices.Backward(j.episodes[first:]) {
		if matches(e) && !e.isOver() {
			return e
		}
	}
	return nil
}

// add claims the next episode, calls describe for its contents, and writes it. It returns nil if another record has
// claimed the episode first. If no file can be made in the folder, each record keeps episodes of its own.
func (j *journal) add(describe func() episode) *episode {
	path := j.nextPath()
	err := claim(path)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	e := describe()
	e.number, e.path = len(j.episodes), path
	if err == nil {
		text, _ := json.Marshal(e)          // numbers and a bool cannot fail
		_ = os.WriteFile(path, text, 0o666) // the others go on after speakerTime
	}
	j.episodes = append(j.episodes, &e)
	return &e
}
