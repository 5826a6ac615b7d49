package tracetest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"ncclbench/results/trace/recording"
)

// Recording gives what the recorder keeps of the rank whose calls are in a dump, in a job that has ended well. Its
// hosts have four ranks each, and clocks that are hours apart. An entry's elements are NCCL's count. An entry may also
// have "root", and "joined" if it is in one group with the next.
func (d *Dump) Recording(rank int) *recording.Recording {
	const ranksOfHost = 4
	r := &recording.Recording{Process: recording.Process{
		Host: fmt.Sprint("node", rank/ranksOfHost), PID: 1000 + rank, LauncherRank: rank, Exited: true,
		Started: time.Unix(1_800_000_000, 0).Add(time.Duration(rank/ranksOfHost) * time.Hour),
	}}
	comms := map[string]*recording.Comm{}
	for _, name := range slices.Sorted(maps.Keys(d.Groups)) {
		members := d.Groups[name]
		if place := slices.Index(members, rank); place >= 0 {
			number, _ := strconv.ParseUint(name, 10, 64)
			comms[name] = &recording.Comm{Hash: 0xa0 + number, Rank: place, Size: len(members), Nodes: 1, Created: 1}
			r.Comms = append(r.Comms, comms[name])
		}
	}
	counts := map[string]int64{}
	var group int64
	for _, entry := range d.Entries {
		name := entry["process_group"].([]any)[0].(string)
		call := strings.TrimPrefix(entry["profiling_name"].(string), "nccl:")
		op := recording.Op{Comm: comms[name], Type: "float", Peer: recording.Unknown, Group: group, Stage: recording.Done}
		op.Count = int64(entry["input_sizes"].([]any)[0].([]any)[0].(int))
		op.Verb, _, _ = strings.Cut(call, " ")
		if root, isRooted := entry["root"].(int); isRooted {
			op.Peer = root
		}
		counter := name
		if op.IsPointToPoint() {
			op.Peer, _ = strconv.Atoi(call[strings.LastIndexAny(call, "->")+1:])
			counter += call
		}
		op.Seq = counts[counter]
		counts[counter]++
		if entry["joined"] == nil {
			group++
		}

		millis, isTimed := entry["duration_ms"].(float64)
		if !isTimed {
			millis = 1
		}
		began := time.Second + time.Duration(entry["time_created_ns"].(int)-firstCallNs)
		op.GPUStart, op.GPUTime = int64(began), time.Duration(millis*1e6)
		op.At[recording.Called], op.At[recording.Running], op.At[recording.Done] = began, began, began+op.GPUTime
		r.Alive = max(r.Alive, op.At[recording.Done])
		r.Ops = append(r.Ops, op)
	}
	return r
}

// Wrap leaves a recording only its latest operations, as when its ring has wrapped.
func Wrap(r *recording.Recording, latest int) {
	lost := max(len(r.Ops)-latest, 0)
	r.Lost.Operations += int64(lost)
	r.Ops = r.Ops[lost:]
}

// Blind takes the kernels out of a recording's operations from an index on.
func Blind(r *recording.Recording, first int, why recording.Blindness) {
	for _, comm := range r.Comms {
		comm.Blind = why
	}
	for i := first; i < len(r.Ops); i++ {
		r.Ops[i].Stage, r.Ops[i].Blind = recording.Launched, why
	}
}
