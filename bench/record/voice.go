package record

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"ncclbench/launcher"
)

// lastSpeaker bounds the copies of a notice where the job's processes cannot agree on one speaker: of the processes up
// to this index, the first on each host speaks.
const lastSpeaker = 63

// A voice gives a notice that all of a job's records would give, so that the job's output has it about once.
type voice struct {
	print    func(string)
	marks    string
	position launcher.Position

	mu sync.Mutex
	// held lists the marks that leave removes.
	held []string
}

func newVoice(print func(string), marks string) *voice {
	return &voice{print: print, marks: marks, position: launcher.Where()}
}

// say gives a notice, unless another record of the job gives the same.
func (v *voice) say(notice string) { v.sayOn(notice, notice) }

// sayOn gives a notice, unless another record of the job gives one on the same topic.
func (v *voice) sayOn(topic, notice string) {
	job := v.position.JobID
	switch {
	case job == "" && v.position.Launched:
		// A mark could not be told from that of an earlier job in the folder.
		v.sayWithoutFolder(notice)
		return
	case job == "":
		// Records that ssh or a loop has started are taken for one job if they run in the same minute.
		job = time.Now().UTC().Truncate(time.Minute).String()
	}
	sum := sha256.Sum256([]byte(job + "\n" + topic))
	mark := filepath.Join(v.marks, fmt.Sprintf("said-%x", sum[:8]))
	err := claim(mark)
	switch {
	case errors.Is(err, fs.ErrExist):
		return
	case err != nil:
		v.sayWithoutFolder(notice)
		return
	case !v.position.Launched:
		v.mu.Lock()
		v.held = append(v.held, mark)
		v.mu.Unlock()
	}
	v.print(notice)
}

// sayWithoutFolder gives a notice if this process's place in the job makes it a speaker.
func (v *voice) sayWithoutFolder(notice string) {
	if v.position.LocalIndex == 0 && v.position.Index <= lastSpeaker {
		v.print(notice)
	}
}

// leave lets the next job that has no launcher give the same notices.
func (v *voice) leave() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, mark := range v.held {
		_ = os.Remove(mark) // one that stays counts for a minute only
	}
}

// claim makes an empty file. Of all who try, on whatever host, one succeeds, and the others get fs.ErrExist.
func claim(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return file.Close()
}
