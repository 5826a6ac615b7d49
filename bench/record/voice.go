package record

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"ncclbench/launcher"
)

// lastSpeaker limits the copies of a notice when a job's processes cannot be sure to agree on one speaker. A process
// may then speak only if it is the first on its host, and its index in the job is at most lastSpeaker.
const lastSpeaker = 63

// A voice gives a notice that all of a job's records would give, so that the job's output has it about once.
type voice struct {
	write    func(string)
	position launcher.Position
	// marks is the folder through which the records agree, or is empty. job is the same in all of a job's records, and
	// differs in the next job's.
	marks, job string
}

// newVoice returns a voice that knows no folder yet.
func newVoice(write func(string)) *voice { return &voice{write: write, position: launcher.Where()} }

// isSpeaker reports whether this process may speak under the rule of lastSpeaker. A process with no launcher may.
func (v *voice) isSpeaker() bool {
	return v.position.LocalIndex == 0 && v.position.Index <= lastSpeaker
}

// enter has the voice agree with others through a folder of marks, until leave.
func (v *voice) enter(marks string) {
	v.marks, v.job = marks, v.position.JobID
	if v.job != "" {
		return
	}
	// Records are then taken for one job if they start in the same minute, with none ending in between.
	var ended int64
	if tally, err := os.Stat(v.tally()); err == nil {
		ended = tally.Size()
	}
	v.job = fmt.Sprint(time.Now().UTC().Truncate(time.Minute), ended)
}

// tally is the file that has a byte for each speaker that has ended, of the jobs that have no id.
func (v *voice) tally() string { return filepath.Join(v.marks, "ended") }

// leave lets the next job that has no id give the same notices.
func (v *voice) leave() {
	if v.position.JobID != "" || !v.isSpeaker() {
		return
	}
	if tally, err := os.OpenFile(v.tally(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err == nil {
		_, _ = tally.WriteString("\n") // the notices come again after a minute anyway
		tally.Close()
	}
}

// say gives a notice, unless another record of the job gives the same.
func (v *voice) say(notice string) { v.sayOn(notice, notice) }

// sayOn gives a notice, unless another record of the job gives one on the same topic.
func (v *voice) sayOn(topic, notice string) {
	if v.position.JobID == "" && !v.isSpeaker() {
		return
	}
	err := fs.ErrNotExist
	if v.marks != "" {
		sum := sha256.Sum256([]byte(v.job + "\n" + topic))
		err = claim(filepath.Join(v.marks, fmt.Sprintf("said-%x", sum[:8])))
	}
	noMark := err != nil && !errors.Is(err, fs.ErrExist)
	if err == nil || noMark && v.isSpeaker() {
		v.write(notice)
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
