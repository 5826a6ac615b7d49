package source

import (
	"errors"
	"fmt"
	"slices"

	"ncclbench/bench/elem"
	"ncclbench/results/trace"
	"ncclbench/results/units"
)

// NVIDIA's Inspector may lose operations, and may not tell their order. A step is taken only from what it has whole.

const adviceInspector = "run the job under \"ncclbench record\", or under Inspector with " + trace.InspectorSettings

// checkInspected refuses Inspector's output if it does not tell which calls a rank made, or in which order.
func checkInspected(job *trace.Job) error {
	switch in := job.Inspection; {
	case in.Unplaced > 0:
		return errors.New("a process has several GPUs, and Inspector does not say which of them is in which group\n" +
			"run the job under \"ncclbench record\"")
	case in.Sampled:
		return fmt.Errorf("it is only a sample: %d of %s are missing on some rank\n%s",
			in.Missed, units.Count(in.Made, "collective"), adviceInspector)
	case in.Partial != nil && job.Untraced() == nil:
		return fmt.Errorf("it lacks some ranks of %s\ngive the files of all processes", in.Partial[0])
	case in.Unordered:
		return errors.New("it does not tell in which order a rank used its groups, or sent and received\n" +
			adviceInspector)
	case slices.ContainsFunc(job.Sorted(), isMostlyBroken):
		return errors.New("operations are missing from its second half\n" + adviceInspector)
	case in.Parts > 1:
		return errors.New("its processes share no communicator, and Inspector may have left out the calls that do\n" +
			adviceInspector)
	}
	return nil
}

// typeOf gives the type in which a call is replayed. Inspector has only bytes, which a reduction takes for the first of
// float, bfloat16 and uint8 that fits them, and any other call for uint8.
func typeOf(call *trace.Call) (t elem.Type, isKnown bool) {
	if call.Type != "" || call.Width != 1 {
		return elem.Lookup(call.Type)
	}
	reduces := slices.Contains([]string{trace.AllReduce, trace.ReduceScatter, trace.Reduce}, call.Verb)
	for _, name := range []string{"float", "bfloat16"} {
		if t, _ := elem.Lookup(name); reduces && min(call.In, call.Out)%t.Size == 0 {
			return t, true
		}
	}
	return elem.Lookup("uint8")
}

// noteOnSmallCalls says what became of the collectives that Inspector has passed over, or is empty.
func noteOnSmallCalls(job *trace.Job) string {
	if job.Inspection == nil || job.Inspection.Small == 0 {
		return ""
	}
	return fmt.Sprintf("Inspector has left out %d of the job's %s on every rank, as it does those under 8 KiB. "+
		"They are replayed with 4 bytes, which is wrong if it lost larger ones, as it may after a broadcast.",
		job.Inspection.Small, units.Count(job.Inspection.Made, "collective"))
}
