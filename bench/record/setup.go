package record

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"ncclbench/launcher/doctor"
	"ncclbench/ncclbind"
	"ncclbench/ncclbind/capture"
	"ncclbench/ncclbind/plugin/recorder"
	"ncclbench/results"
	"ncclbench/results/trace/recording"
	"ncclbench/results/units"
)

const (
	pluginVariable = "NCCL_PROFILER_PLUGIN"
	loaderVariable = "LD_LIBRARY_PATH"
	// noMergedBroadcasts keeps NCCL 2.29.2 and later from losing kernel events after a broadcast.
	broadcastVariable  = "NCCL_ALLGATHERV_ENABLE"
	noMergedBroadcasts = broadcastVariable + "=0"

	// needsBareName is the one release that takes no path for a plugin, only a name that the loader can find.
	needsBareName results.Version = 22703
)

// These commands start a job's processes on other hosts, or in a container.
var (
	mpiLaunchers    = strings.Fields("mpirun mpiexec orterun prterun")
	otherLaunchers  = strings.Fields("srun sbatch horovodrun deepspeed apptainer singularity enroot")
	dropEnvironment = strings.Fields("ssh pdsh clush docker podman nerdctl kubectl sudo")
)

// A setup is what a job is given so that it is recorded.
type setup struct {
	// Options has an absolute Folder.
	Options
	// args is the command, and nil where the variables are for a job that starts elsewhere.
	args []string
	// setsBroadcasts says that the job gets noMergedBroadcasts.
	setsBroadcasts bool

	// prepare sets the rest. library is the plugin's path, and byName says that NCCL is given its bare name.
	library string
	byName  bool
	// remarks are for the user.
	remarks []string
}

func newSetup(o Options, args []string) *setup {
	if whole, err := filepath.Abs(o.Folder); err == nil {
		o.Folder = whole
	}
	s := &setup{Options: o, args: args}
	// Open MPI would give the setting to this host's ranks alone, and ranks that disagree on it may hang.
	s.setsBroadcasts = capture.Setting(broadcastVariable) == "" && !s.commandIsOneOf(mpiLaunchers)
	return s
}

// commandIsOneOf reports whether the command is one of some programs. "mpirun.openmpi" is mpirun.
func (s *setup) commandIsOneOf(programs []string) bool {
	if s.args == nil {
		return false
	}
	name, _, _ := strings.Cut(filepath.Base(s.args[0]), ".")
	return slices.Contains(programs, name)
}

// runsElsewhere reports whether the job's processes may not see this host's files.
func (s *setup) runsElsewhere() bool {
	return s.args == nil || s.commandIsOneOf(slices.Concat(mpiLaunchers, otherLaunchers, dropEnvironment))
}

// marks is the hidden folder for all that record itself keeps beside the recordings.
func (s *setup) marks() string { return filepath.Join(s.Folder, ".ncclbench") }

// prepareInTime is prepare, for a job that must start even if a file system does not answer.
func (s *setup) prepareInTime() error {
	const limit = time.Minute
	done := make(chan error, 1)
	go func() { done <- s.prepare() }()
	select {
	case err := <-done:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the file system of %s did not answer within a minute", s.Folder)
	}
}

// prepare makes the folder, and finds a library that the job can load.
func (s *setup) prepare() error {
	if err := s.makeFolder(); err != nil {
		return fmt.Errorf("cannot write to %s: %w", s.Folder, withoutPath(err))
	}
	s.byName = capture.Setting(pluginVariable) == recorder.File || slices.ContainsFunc(s.likelyNCCLs(),
		func(path string) bool { return doctor.VersionOf(path) == needsBareName })
	return s.chooseLibrary()
}

// makeFolder makes the folder, and checks that a process could make its file there.
func (s *setup) makeFolder() error {
	if err := os.MkdirAll(s.marks(), 0o777); err != nil {
		return err
	}
	const leastRoom = 4 << 20
	var disk syscall.Statfs_t
	if syscall.Statfs(s.Folder, &disk) == nil && disk.Blocks > 0 {
		if free := int64(disk.Bavail) * disk.Bsize; free >= 0 && free < leastRoom {
			return fmt.Errorf("its disk is full, with %s free", units.Bytes(free))
		}
	}
	// Only a write shows a quota, or a folder that is read-only.
	probe, err := os.CreateTemp(s.Folder, ".probe-")
	if err != nil {
		return err
	}
	defer os.Remove(probe.Name())
	_, err = probe.Write(make([]byte, os.Getpagesize()))
	return errors.Join(err, probe.Close())
}

// withoutPath strips an error of the system down to its cause, for a message that names the path itself.
func withoutPath(err error) error {
	if cause, ok := errors.AsType[syscall.Errno](err); ok {
		return cause
	}
	return err
}

// likelyNCCLs lists the NCCLs that the job may load: those beside its program, and in its environment.
func (s *setup) likelyNCCLs() []string {
	prefix := ""
	if s.args != nil {
		if program, err := exec.LookPath(s.args[0]); err == nil {
			prefix = filepath.Dir(filepath.Dir(program))
		}
	}
	return append(ncclbind.Files(prefix), onLoaderPath("libnccl.so.2")...)
}

// onLoaderPath lists the files of a name in the folders of loaderVariable.
func onLoaderPath(name string) (paths []string) {
	for _, folder := range filepath.SplitList(os.Getenv(loaderVariable)) {
		if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// agreedVariables are those that a process gets even if it cannot be recorded, since the others of its job have them.
func (s *setup) agreedVariables() []string {
	if s.setsBroadcasts {
		return []string{noMergedBroadcasts}
	}
	return nil
}

// variables returns all that loads and steers the plugin, each as NAME=VALUE.
func (s *setup) variables() []string {
	list := []string{
		pluginVariable + "=" + s.pluginSetting(),
		recording.FolderVariable + "=" + s.Folder,
		recording.LevelVariable + "=" + s.Level,
	}
	if s.byName {
		folders := append(filepath.SplitList(os.Getenv(loaderVariable)), filepath.Dir(s.library))
		list = append(list, loaderVariable+"="+strings.Join(folders, ":"))
	}
	return append(list, s.agreedVariables()...)
}

// pluginSetting is the value of pluginVariable.
func (s *setup) pluginSetting() string {
	if s.byName {
		return recorder.File
	}
	return s.library
}

// announce tells the user what the variables change for the job.
func (s *setup) announce(v *voice) {
	if other := displacedPlugin(); other != "" {
		v.say(fmt.Sprintf("the recorder takes the place of %s, since NCCL loads one profiler plugin", other))
	}
	if s.setsBroadcasts {
		v.say("setting " + noMergedBroadcasts + ", without which newer NCCLs lose events after a broadcast")
	}
	if s.byName {
		v.say(fmt.Sprintf("adding the recorder's folder to %s, since NCCL %s takes no path for a plugin",
			loaderVariable, needsBareName))
	}
	if s.commandIsOneOf(mpiLaunchers) {
		v.say(fmt.Sprintf("%s may pass no variables to other hosts: to record all ranks, put record after it",
			filepath.Base(s.args[0])))
	}
	for _, remark := range s.remarks {
		v.say(remark)
	}
}

// displacedPlugin names the profiler plugin, or the choice of none, that NCCL would have had without the recorder.
func displacedPlugin() string {
	const defaultPlugin = "libnccl-profiler.so"
	chosen := capture.Setting(pluginVariable)
	switch {
	case filepath.Base(chosen) == recorder.File:
		return ""
	case chosen != "":
		return pluginVariable + "=" + chosen
	}
	if found := onLoaderPath(defaultPlugin); found != nil {
		return found[0]
	}
	known, _ := os.ReadFile("/etc/ld.so.cache") // without it, the loader knows no library by name
	if bytes.Contains(known, []byte("/"+defaultPlugin+"\x00")) {
		return defaultPlugin
	}
	return ""
}

// explainFailure words an error of prepare, in one line.
func (s *setup) explainFailure(problem error) string {
	cause, _, _ := strings.Cut(problem.Error(), "\n")
	message := fmt.Sprintf("the job runs unrecorded on %s: %s", hostName(), cause)
	if s.KillAfter > 0 {
		message += "; --kill-after cannot work"
	}
	if s.setsBroadcasts {
		message += " (it still gets " + noMergedBroadcasts + ", as all ranks must)"
	}
	return message
}
