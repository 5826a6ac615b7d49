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

// lastSpeaker bounds the copies of a notice where the job's processes cannot agree on one speaker: of the processes up
// to this index, the first on each host speaks.
const lastSpeaker = 63

// A voice gives a notice that all of a job's records would give, so that the job's output has it about once.
type voice struct {
	print    func(string)
	marks    string
	position launcher.Position
	// job is the same in all of a job's records, and differs in the next job's. It is empty if no such name is known.
	job string
}

// newVoice returns a voice that knows no folder yet.
func newVoice(print func(string)) *voice { return &voice{print: print, position: launcher.Where()} }

// enter has the voice agree with others through a folder of marks, until leave.
func (v *voice) enter(marks string) {
	v.marks, v.job = marks, v.position.JobID
	if v.position.Launched {
		return
	}
	// Records that ssh or a loop has started are taken for one job if they start in the same minute, with none ending
	// in between.
	var ended int64
	if tally, err := os.Stat(v.tally()); err == nil {
		ended = tally.Size()
	}
	v.job = fmt.Sprint(time.Now().UTC().Truncate(time.Minute), ended)
}

// tally is the file that has a byte for each record without a launcher that has ended.
func (v *voice) tally() string { return filepath.Join(v.marks, "ended") }

// leave lets the next job that has no launcher give the same notices.
func (v *voice) leave() {
	if v.position.Launched {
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
	if v.job == "" {
		v.sayByPosition(notice)
		return
	}
	sum := sha256.Sum256([]byte(v.job + "\n" + topic))
	switch err := claim(filepath.Join(v.marks, fmt.Sprintf("said-%x", sum[:8]))); {
	case err == nil:
		v.print(notice)
	case !errors.Is(err, fs.ErrExist):
		v.sayByPosition(notice)
	}
}

// sayByPosition gives a notice if this process's place in the job makes it a speaker.
func (v *voice) sayByPosition(notice string) {
	if v.position.LocalIndex == 0 && v.position.Index <= lastSpeaker {
		v.print(notice)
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
