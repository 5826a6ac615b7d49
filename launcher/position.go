package launcher

import (
	"os"
	"strings"

	"ncclbench/launcher/internal/place"
)

// A Position is what a launcher's variables tell a process that does not join a job of ours.
// With no launcher, it is zero.
type Position struct {
	// Index is among the job's processes, and LocalIndex among this host's. LocalIndex is 0 when unknown.
	Index, LocalIndex int
	// JobID is the same in all of the job's processes, and differs in the next job. Many launchers give none.
	JobID string
}

// Where returns this process's position. It opens no socket, and takes what it can from variables that disagree.
func Where() Position {
	p, _ := detect()
	position := Position{Index: p.Index, LocalIndex: p.LocalIndex}
	switch p.Launcher {
	case place.Slurm:
		names := []string{os.Getenv("SLURM_JOB_ID"), os.Getenv("SLURM_STEP_ID"), os.Getenv("SLURM_RESTART_COUNT")}
		position.JobID = strings.Join(names, ".")
	case place.OpenMPI:
		// The namespace comes from mpirun's host and pid, which repeat in containers. The second part is random.
		position.JobID = os.Getenv("PMIX_NAMESPACE") + os.Getenv("OMPI_MCA_orte_precondition_transports")
	}
	return position
}
