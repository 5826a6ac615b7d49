package record

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"ncclbench/launcher/doctor"
	"ncclbench/launcher/wrap"
	"ncclbench/ncclbind/plugin/recorder"
	"ncclbench/results"
	"ncclbench/results/trace/recording"
)

// A cause is a reason why a job has left no recording. A later one says more than an earlier one.
type cause int

const (
	noNCCLSeen cause = iota
	noCommunicator
	noFile
	variablesLost
	filesHidden
	// unfitNCCL is certain while the job still runs.
	unfitNCCL
)

// An inquiry looks at a command's processes while they have written no file, since NCCL says nothing of a plugin that
// it has not loaded, and afterwards nothing is left to look at.
type inquiry struct {
	*setup
	cause cause
	// text words the cause, unless that is noNCCLSeen.
	text string
	// versions has those of the NCCLs that were seen, by path.
	versions map[string]results.Version
}

// look examines the processes, and keeps the most telling cause.
func (q *inquiry) look(processes []wrap.Process) {
	for _, p := range processes {
		found, text := q.examine(p)
		// What was read of a process that has ended meanwhile is incomplete.
		if found > q.cause && !p.Ended() && p.Libraries() != nil {
			q.cause, q.text = found, text
		}
	}
}

// examine says why one process would leave no file.
func (q *inquiry) examine(p wrap.Process) (cause, string) {
	libraries := p.Libraries()
	name := p.Name()
	nccl := libraryNamed(libraries, "libnccl.so")
	if _, known := q.versions[nccl]; !known && nccl != "" {
		q.versions[nccl] = doctor.VersionOf(p.Path(nccl))
	}
	version := q.versions[nccl]
	// A record inside this one loads the recorder only to try it.
	hasRecorder := libraryNamed(libraries, recorder.File) != "" && (nccl != "" || !p.IsThisProgram())
	switch {
	case version != 0 && version < recording.Since:
		return unfitNCCL, fmt.Sprintf("%s has NCCL %s, and recording needs %s or later (%s)",
			name, version, recording.Since, nccl)
	case hasRecorder && !sameFile(q.Folder, p.Path(q.Folder)):
		return filesHidden, fmt.Sprintf("%s does not see this host's %s\n"+
			"mount the folder in the container, at the same path", name, q.Folder)
	case hasRecorder:
		return noFile, name + " loaded the recorder, but wrote no file\nthe recorder says why in the job's output"
	case nccl == "":
		return noNCCLSeen, ""
	case q.lostVariable(p) != "":
		return variablesLost, fmt.Sprintf("%s was started without record's %s: a script, a container or ssh "+
			"dropped or changed it\n%s", name, q.lostVariable(p), adviceOnVariables)
	case version == needsBareName && p.StartedWith(pluginVariable) != recorder.File:
		return unfitNCCL, fmt.Sprintf("%s has NCCL %s, which takes no path for a plugin\n"+
			"start record with %s=%s", name, version, pluginVariable, recorder.File)
	case !sameFile(q.library, p.Path(q.library)):
		return filesHidden, fmt.Sprintf("%s does not see %s, as in a container\n%s", name, q.library, adviceOnVariables)
	}
	return noCommunicator, name + " loaded NCCL, but never finished making a communicator\n" +
		"if it tried, run it with NCCL_DEBUG=INFO, and give its log to \"ncclbench explain\""
}

// libraryNamed returns the first path whose file's name begins with start, or "".
func libraryNamed(paths []string, start string) string {
	for _, path := range paths {
		if strings.HasPrefix(filepath.Base(path), start) {
			return path
		}
	}
	return ""
}

const adviceOnVariables = "put record directly in front of the program, or pass on what \"record --env\" prints"

// lostVariable names a variable that the process needs to load the plugin and did not get, or is empty.
func (q *inquiry) lostVariable(p wrap.Process) string {
	switch {
	case filepath.Base(p.StartedWith(pluginVariable)) != recorder.File:
		return pluginVariable
	case q.byName && !strings.Contains(p.StartedWith(loaderVariable), filepath.Dir(q.library)):
		return loaderVariable
	}
	return ""
}

// report says that nothing is recorded, and why.
func (q *inquiry) report(v *voice) {
	text := q.text
	program := filepath.Base(q.args[0])
	switch {
	case q.cause != noNCCLSeen:
	case q.commandIsOneOf(dropEnvironment):
		text = program + " does not pass on the variables that load the recorder\n" + adviceOnVariables
	case q.runsElsewhere():
		text = fmt.Sprintf("no process that %s started made a communicator with the recorder\n"+
			"put record after %[1]s, where it can see why", program)
	default:
		text = fmt.Sprintf("no process of %s was seen to use NCCL\nif one did, its NCCL is older than %s, "+
			"it made no communicator, or it ran in a container or on another host", program, recording.Since)
	}
	v.sayOn(fmt.Sprint("no recording ", q.cause), fmt.Sprintf("nothing is recorded on %s: %s", hostName(), text))
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
