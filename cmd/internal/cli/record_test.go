package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"ncclbench/launcher/testbed"
	"ncclbench/ncclbind/plugin/recorder/standin"
)

// installRecorder builds the recorder and the stand-in job, once, beside the program under test and so on the PATH.
var installRecorder = sync.OnceValue(func() error {
	program, err := exec.LookPath("ncclbench")
	if err != nil {
		return err
	}
	return standin.Build(filepath.Dir(program))
})

// TestRecordScripts runs the real program with the real plugin, on the stand-in job.
func TestRecordScripts(t *testing.T) {
	t.Parallel()
	if err := installRecorder(); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, scriptParams(t, "testdata/record"))
}

// recordTrial returns a trial of the real program, the folder of a recording, and the words that record into it.
func recordTrial(t *testing.T) (tr *testbed.Trial, folder, record string) {
	program, err := exec.LookPath("ncclbench")
	if err == nil {
		err = installRecorder()
	}
	if err != nil {
		t.Fatal(err)
	}
	folder = filepath.Join(t.TempDir(), "job")
	return testbed.New(t, program), folder, " PROGRAM record --out " + folder + " "
}

// countSignals is a script that prints each signal that it gets, until SIGTERM.
const countSignals = `for s in HUP INT QUIT USR1 USR2; do trap "echo got $s" $s; done
trap 'echo got TERM; exit 7' TERM
ulimit -c 0; echo ready
while :; do sleep 0.05; done 2>/dev/null`

func TestRecordPassesEachSignalOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sign   int
		before string
	}{
		"to record":                            {1, ""},
		"to its group":                         {-1, ""},
		"to a group that the command has left": {-1, "setsid"},
	} {
		t.Run(name, func(t *testing.T) {
			tr, _, record := recordTrial(t)
			tr.Need("setsid")
			signals := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2}
			for _, sig := range signals {
				tr.NeedSignal(sig)
			}
			p := tr.Start(record+c.before+" sh -c", countSignals)
			tr.Await(1, "^ready")
			time.Sleep(100 * time.Millisecond) // the witness starts just after the command
			for _, sig := range signals {
				_ = syscall.Kill(c.sign*p.Process.Pid, sig)
			}
			tr.Await(len(signals), "^got ")
			// This one follows any second copy of the others.
			time.Sleep(300 * time.Millisecond)
			_ = p.Process.Signal(syscall.SIGTERM)
			tr.Exits(7, p)
			tr.Has(1, "^got HUP", "^got INT", "^got QUIT", "^got USR1", "^got USR2", "^got TERM")
		})
	}
}

// onTerminal starts a command on a new terminal, whose output goes to the trial's. It returns the keyboard.
func onTerminal(tr *testbed.Trial, args ...string) (*exec.Cmd, *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		tr.Skipf("it needs a terminal: %v", err)
	}
	tr.Cleanup(func() { keyboard.Close() })
	must := func(err error) {
		if err != nil {
			tr.Fatal(err)
		}
	}
	must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	must(unix.IoctlSetWinsize(int(keyboard.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 100}))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer terminal.Close()
	cmd := exec.CommandContext(tr.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "TERM=xterm")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(cmd.Start())
	go func() { _, _ = keyboard.WriteTo(tr) }()
	return cmd, keyboard
}

const ctrlC = "\x03"

func TestRecordLeavesTheTerminalToTheCommand(t *testing.T) {
	tr, folder, _ := recordTrial(t)
	tr.NeedSignal(syscall.SIGINT)
	cmd, keyboard := onTerminal(tr, "ncclbench", "record", "--out", folder, "sh", "-c",
		"[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && read word </dev/tty && echo read $word\n"+countSignals)
	fmt.Fprintln(keyboard, "hello")
	tr.Await(1, "^read hello\r\nready")
	time.Sleep(100 * time.Millisecond)
	fmt.Fprint(keyboard, ctrlC)
	tr.Await(1, "got INT")
	time.Sleep(300 * time.Millisecond)
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
	tr.Has(1, "got INT")
}

func TestTheJobAndItsRecordingOutliveRecord(t *testing.T) {
	tr, folder, record := recordTrial(t)
	p := tr.Start(record+"sh -c", `echo ready; while kill -0 $PPID; do sleep 0.02; done 2>/dev/null
		standin-job fault=absent culprit=2 waited=70; echo finished`)
	tr.Await(1, "^ready")
	_ = p.Process.Kill()
	tr.Await(1, "^finished")
	tr.Exits(1, tr.Start("PROGRAM explain "+folder))
	tr.Has(1, "^rank 2 has not called")
	if left := tr.Pids("witness"); left != nil {
		t.Errorf("a witness is left: %v", left)
	}
}

// oneRankEach starts a record for each rank of a stand-in job.
func oneRankEach(tr *testbed.Trial, record, job string) (started []*testbed.Process) {
	meeting := filepath.Join(tr.TempDir(), "meeting")
	for rank := range 4 {
		started = append(started, tr.Start(fmt.Sprintf("RANK=%d LOCAL_RANK=%[1]d WORLD_SIZE=4 %s standin-job rank=%[1]d meet=%[3]s %s",
			rank, record, meeting, job)))
	}
	return started
}

func TestOneOfManyRecordsTellsOfAStallAndOfItsEnd(t *testing.T) {
	tr, _, record := recordTrial(t)
	told := filepath.Join(t.TempDir(), "told")
	job := oneRankEach(tr, record+"--stall 1s --kill-after 1m", "fault=pause culprit=2 ms=500 until="+told)
	tr.Await(1, "^ncclbench: no progress")
	writeFile(t, told, "yes")
	tr.Exits(0, job...)
	tr.Has(1, "^ncclbench: setting NCCL_ALLGATHERV_ENABLE=0", "^ncclbench: no progress for 1 s: .*rank 2 ",
		"^ncclbench: progress has resumed after ")
	tr.Has(3, "^ncclbench: ")
}

func TestRecordsThatNoLauncherStartedGiveANoticeOnce(t *testing.T) {
	tr, folder, record := recordTrial(t)
	// Records that start in different minutes are taken for different jobs.
	tr.Until("time to start within one minute", func() bool { return time.Now().Second() < 55 })
	var started []*testbed.Process
	for range 4 {
		started = append(started, tr.Start(record+"sh -c", `echo ready; until [ -e $0/go ]; do sleep 0.05; done`, folder))
	}
	tr.Await(4, "^ready")
	writeFile(t, filepath.Join(folder, "go"), "")
	tr.Exits(0, started...)
	tr.Has(1, "^ncclbench: setting", "^ncclbench: nothing is recorded")
	tr.Exits(0, tr.Start(record+"true"))
	tr.Has(2, "^ncclbench: setting", "^ncclbench: nothing is recorded")
}

func TestKillAfterEndsTheRankThatIsWaitedForToo(t *testing.T) {
	tr, folder, record := recordTrial(t)
	// The second run finds the marks of the first, and has the same hashes.
	for run := 1; run <= 2; run++ {
		tr.Exits(124, oneRankEach(tr, record+"--stall 1s --kill-after 2s", "fault=absent culprit=2 hold=-1")...)
		tr.Has(run, "^ncclbench: no progress for 1 s: .*rank 2 ", "^ncclbench: ending the job after 2 s with no progress .*rank 2 ")
	}
	tr.Has(0, "resumed")
	tr.Exits(1, tr.Start("PROGRAM explain --hung "+folder))
	tr.Has(1, "^(in .* 2 of 2: )?rank 2 never called")
}

func TestASuspendedJobIsNotKilled(t *testing.T) {
	tr, folder, record := recordTrial(t)
	resumed := filepath.Join(t.TempDir(), "resumed")
	p := tr.Start(record + "--kill-after 3s standin-job ranks=2 fault=pause ms=1000 at=2 until=" + resumed)
	tr.Until("the recording", func() bool { files, _ := filepath.Glob(folder + "/*.ncclrec"); return len(files) == 2 })
	time.Sleep(300 * time.Millisecond)
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGSTOP)
	time.Sleep(3300 * time.Millisecond)
	writeFile(t, resumed, "yes")
	_ = syscall.Kill(-p.Process.Pid, syscall.SIGCONT)
	tr.Exits(0, p)
	tr.Has(0, "no progress")
}

func TestFollowIsRedrawnOnATerminalAndAnswersOnCtrlC(t *testing.T) {
	tr, folder, record := recordTrial(t)
	tr.NeedSignal(syscall.SIGINT)
	tr.Start(record + "standin-job per_host=2 fault=absent culprit=2 waited=70 hold=-1")
	cmd, keyboard := onTerminal(tr, "ncclbench", "explain", "--follow", folder)
	tr.Await(2, `ranks 0-3 .* waiting for 1m1\ds; behind: rank 2 on node1\r\n`)
	fmt.Fprint(keyboard, ctrlC)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v", cmd.ProcessState)
	}
	tr.Await(1, "\x1b\\[2A\x1b\\[Jrank 2 has not called")
}

func TestRecordOnDisksThatAreFullOrRunNoCode(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ options, script, want string }{
		"full": {"size=1m", `$RECORD standin-job`, "^ncclbench: the job runs unrecorded on .*: its disk is full, with 1 MiB free"},
		"noexec": {"noexec", `eval "$($RECORD --env)" && standin-job && ls $FOLDER/*.ncclrec`,
			"^ncclbench: every host and container must see .*, since a copy in the folder cannot be loaded: .*noexec"},
	} {
		t.Run(name, func(t *testing.T) {
			tr, folder, record := recordTrial(t)
			mount := fmt.Sprintf("mkdir -p %s && mount -t tmpfs -o %s tmpfs %[1]s", folder, c.options)
			tr.Try("the right to mount", "unshare -m sh -c", mount)
			tr.Exits(0, tr.Start("FOLDER="+folder, "RECORD="+record, "unshare", "-m", "sh", "-c", mount+" && "+c.script))
			tr.Has(1, c.want)
		})
	}
}

func TestClusterRecord(t *testing.T) {
	t.Parallel()
	launchers := map[string]func(*testbed.Cluster) string{
		"srun": func(c *testbed.Cluster) string { return c.Slurm(2) + "srun -N 2 --ntasks-per-node 2 " },
	}
	for _, m := range testbed.MPIs() {
		launchers[m.Name] = func(c *testbed.Cluster) string { return c.Mpirun(m) + "-host node1:2,node2:2 -np 4 " }
	}
	for name, launcher := range launchers {
		t.Run(name, func(t *testing.T) {
			tr, folder, record := recordTrial(t)
			launch := launcher(tr.Cluster(2))
			minute := time.Now().Minute()
			// The sweep needs the launcher's descriptors and variables to form its job.
			tr.Exits(0, tr.Start(launch+record+"PROGRAM"+clusterSweep))
			oneJob(tr, "node1 node1 node2 node2")
			// MPICH does not name its jobs, so each of its hosts speaks if they start in different minutes.
			if name != "mpich" || minute == time.Now().Minute() {
				tr.Has(1, "^ncclbench: setting NCCL_", "^ncclbench: nothing is recorded on node.: no process of ncclbench was seen")
			}

			tr.Exits(0, tr.Start(launch+record+"--stall 1s sh -c", `exec standin-job meet=$0 fault=pause culprit=3 ms=3000 \
				rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}`, folder+".meeting"))
			tr.Has(1, "^ncclbench: no progress for 1 s: .*rank 3 ", "^ncclbench: progress has resumed")
		})
	}
}

func TestClusterRecordPassesALaunchersSignalOnce(t *testing.T) {
	t.Parallel()
	// Slurm signals a task's descendants one by one, or its process group. Open MPI signals the group.
	for _, name := range []string{"linuxproc", "pgid", "openmpi"} {
		t.Run(name, func(t *testing.T) {
			tr, _, record := recordTrial(t)
			c := tr.Cluster(1)
			var send func(signal string)
			if name == "openmpi" {
				pidFile := filepath.Join(t.TempDir(), "pid")
				tr.Start(c.Mpirun(testbed.MPIs()[0])+"--report-pid "+pidFile+" -np 2"+record+"sh -c", countSignals)
				send = func(signal string) { tr.Exits(0, tr.Start(c.On(1)+"sh -c", "kill -"+signal+" $(cat "+pidFile+")")) }
			} else {
				slurm := c.Slurm(1, "ProctrackType=proctrack/"+name)
				tr.Start(slurm+"srun -n 2"+record+"sh -c", countSignals)
				send = func(signal string) { tr.Exits(0, tr.Start(slurm+"scancel --signal="+signal+" 1")) }
			}
			tr.Await(2, "^ready")
			time.Sleep(100 * time.Millisecond)
			send("USR1")
			tr.Await(2, "^got USR1")
			time.Sleep(300 * time.Millisecond)
			send("USR2")
			tr.Await(2, "^got USR2")
			tr.Has(2, "^got USR1")
		})
	}
}
