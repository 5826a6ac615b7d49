package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"ncclbench/results/trace/recording"
)

// maxOps bounds the operations of one profile, and those of all logs together.
const maxOps = 1 << 24

// The errors of a file that need not end the reading of a folder.
var (
	// ErrCutOff is the error of a trace that was not written to its end, as when its job was killed.
	ErrCutOff = errors.New("it stops before its end")
	// ErrDamaged is the error of a trace whose bytes make no sense. A noun comes before its text.
	ErrDamaged = errors.New("is damaged")
	// ErrUnrelated is the error of a pickle or a profile of something else. A noun comes before its text.
	ErrUnrelated = errors.New("holds nothing of a job's communication")
)

// A File is one file's trace, before a Set joins it to the others.
type File struct {
	kind Kind
	rank *Rank
	// groups are the file's own, by name. Their lists of ranks are in members, and are still text: thousands of
	// files may repeat a list, which the Set then reads only once.
	groups  map[string]*Group
	members map[string]string
	// jobSize counts the job's ranks, or is 0 if the file does not say.
	jobSize int
	// annotated says that only annotations name a profile's calls.
	annotated bool
	// job is set, instead of all the above but kind, by a file that tells of every rank.
	job *Job
	// recorded has the ranks of a recording's process. A recording sets only this and kind.
	recorded []*Rank
	// inspected has the processes in a file of Inspector's, which sets only this and kind.
	inspected []*inspectedProcess
}

// newFile starts the file of one rank.
func newFile(kind Kind) File {
	return File{kind: kind, rank: &Rank{}, groups: map[string]*Group{}, members: map[string]string{}}
}

// keyOf gives the key of one of the file's groups. White space in its list of members makes no difference.
func (f *File) keyOf(name string) groupKey {
	return groupKey{name: name, members: withoutSpace.Replace(f.members[name])}
}

var withoutSpace = strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "")

var (
	// jsonStart allows for the "OK" with which RAS answers the command that sets its format.
	jsonStart = regexp.MustCompile(`^(OK\s+)*\s*\{\s*"`)
	// dumpMembers are names of which a dump has one near its start, in either form.
	dumpMembers = regexp.MustCompile(`(profiling_name|collective_seq_id|pg_config|pg_status|comm_lib_version)`)
	// typicalMembers tell the kinds of JSON apart. A profile has pg_config too, so it must be tried before a dump.
	typicalMembers = map[Kind]*regexp.Regexp{
		Profile: regexp.MustCompile(`"(traceEvents|distributedInfo|deviceProperties)"\s*:`),
		Dump:    regexp.MustCompile(`"` + dumpMembers.String() + `"\s*:`),
		RAS:     regexp.MustCompile(`"communicators(_count)?"\s*:`),
	}
)

// isPickle recognises pickles of protocols 2 to 5, and the older ones that would run a command, so that they are
// refused by name and not read as logs.
func isPickle(start []byte) bool {
	if len(start) > 1 && start[0] == opProtocol && start[1] >= 2 && start[1] <= 5 {
		return true
	}
	return bytes.HasPrefix(start, []byte("cos\n")) || bytes.HasPrefix(start, []byte("cposix\n"))
}

// KindOf recognises a trace by as much of its start as r's buffer holds. It gives "" for anything else, such as a
// log, and consumes nothing of r.
func KindOf(r *bufio.Reader) Kind {
	start, _ := r.Peek(r.Size()) // an error comes again with the first read
	if recording.Is(start) {
		return Recording
	}
	if isPickle(start) {
		return Dump
	}
	if isInspectors(start) {
		return Inspector
	}
	if !jsonStart.Match(start) {
		return ""
	}
	for _, kind := range []Kind{Profile, RAS, Dump} {
		if typicalMembers[kind].Match(start) {
			return kind
		}
	}
	return ""
}

// Parse reads a file of the kind that KindOf gave. The path names the file in messages, and may tell its rank.
// Several files may be parsed at once.
func Parse(kind Kind, path string, r *bufio.Reader) (*File, error) {
	switch kind {
	case Recording:
		return ParseRecording(path, r, recording.All)
	case Profile:
		return readProfile(path, r)
	case Inspector:
		return readInspector(path, r)
	case RAS:
		return readRAS(path, r)
	}
	return readDump(path, r)
}

// readAtMost reads all of r, and refuses more than limit bytes. The subject is what the error calls the file.
func readAtMost(r io.Reader, limit int, subject string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", subject, limit>>20)
	}
	return data, nil
}
