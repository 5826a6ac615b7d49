package place

import (
	"fmt"
	"strconv"

	"ncclbench/results/units"
)

// firstSpecialStep is the number from which Slurm counts its batch, extern and interactive steps.
const firstSpecialStep = 0xfffffff0

// inStep reports whether srun started this process as one of a step's tasks.
func (e *environment) inStep() bool {
	step, err := strconv.ParseUint(e.Getenv("SLURM_STEP_ID"), 10, 32)
	if err != nil || step >= firstSpecialStep || !e.has("SLURM_STEP_NUM_TASKS") {
		return false
	}
	// A command typed at the shell of "srun --pty bash" runs in task 0 alone. SLURM_PTY_PORT is not proof enough of
	// that, because steps started from the shell inherit it.
	typedAtShell := e.has("SLURM_PTY_PORT") && e.Getenv("SLURM_PROCID") == "0" &&
		e.Getenv("SLURM_TASK_PID") != strconv.Itoa(e.Pid) && e.HasTerminal()
	return !typedAtShell
}

// rankOverrulesSrun reports whether RANK and WORLD_SIZE describe processes that a step's tasks have started, or a job
// made of several steps of one task. Otherwise they come from the batch script or a container's hook, and srun knows
// better.
func (e *environment) rankOverrulesSrun() bool {
	tasks := e.number("SLURM_STEP_NUM_TASKS")
	inherited := e.StartedWith(e.optional("SLURM_TASK_PID"), "RANK") == e.Getenv("RANK")
	return e.number("WORLD_SIZE") > tasks && (tasks == 1 || !inherited)
}

// slurm reads the variables of a task that srun started.
func (e *environment) slurm() Place {
	p := e.position(Slurm, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
	agrees := e.Getenv("RANK") == strconv.Itoa(p.Index) && e.Getenv("WORLD_SIZE") == strconv.Itoa(p.Size)
	if e.has("RANK") && e.has("WORLD_SIZE") && !agrees {
		p.Warning = fmt.Sprintf("RANK and WORLD_SIZE are ignored: they disagree with srun, which started %d tasks",
			p.Size)
	}
	if p.Size == 1 {
		return p
	}
	p.LocalIndex = e.optional("SLURM_LOCALID")
	if e.optional("SLURM_STEP_NUM_NODES") == 1 {
		p.LocalSize = p.Size
	}
	nodeList := e.Getenv("SLURM_STEP_NODELIST")
	firstNode, ok := firstHost(nodeList)
	if !ok {
		e.fail("SLURM_STEP_NODELIST is %q, not a list of nodes\n"+
			"give --coordinator, --rank and --world instead", nodeList)
	}
	p.Host = firstNode
	p.Identity = fmt.Sprintf("slurm %s.%s", e.Getenv("SLURM_JOB_ID"), e.Getenv("SLURM_STEP_ID"))
	ports := portsOf(p.Identity, 2*portsToTry)
	p.Ports = ports[:portsToTry]
	// No variable says which node has task 0. But the first node has a first task, which can serve a directory.
	if e.has("SLURMD_NODENAME") && !p.OneHost() {
		p.Node = e.Getenv("SLURMD_NODENAME")
		p.DirectoryPorts = ports[portsToTry:]
		p.ServesDirectory = p.Node == firstNode && p.LocalIndex == 0
	}
	return p
}

// firstHost returns the first name of a compressed list: "rack1n008" for "rack[1-2]n[008-015,020],login".
func firstHost(list string) (string, bool) {
	const mostNodes = 1 << 20
	hosts, err := units.ExpandHosts(list, mostNodes)
	if err != nil || len(hosts) == 0 {
		return "", false
	}
	return hosts[0], true
}
