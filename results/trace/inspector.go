package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"ncclbench/results"
)

// NVIDIA's Inspector is a profiler plugin, which writes a file for each process, with a JSON object for each operation
// that has finished. This file reads one. inspector_job.go tells which ranks the processes are, and inspector_ops.go
// makes their operations, and finds out which are missing.

// InspectorSettings make Inspector write every operation, with its time. They need its version of NCCL 2.30.
const InspectorSettings = "NCCL 2.30 or later, NCCL_INSPECTOR_DUMP_VERBOSE=1 NCCL_INSPECTOR_DUMP_MIN_SIZE_BYTES=0 " +
	"NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS=500 NCCL_ALLGATHERV_ENABLE=0"

// isInspectors recognises Inspector's output by its start, whatever comes before the first record. A job's log that
// quotes a record stays a log.
func isInspectors(start []byte) bool {
	return bytes.Contains(start, []byte(`"inspector_output_format_version"`)) && !ncclLine.Match(start)
}

var ncclLine = regexp.MustCompile(`NCCL (INFO|WARN)`)

// An inspectorRecord is one of Inspector's objects.
type inspectorRecord struct {
	// Header and Metadata may be left out, and are then those of the record before.
	Header *struct {
		ID    string  `json:"id"`
		Name  *string `json:"comm_name"`
		Rank  int     `json:"rank"`
		Ranks int     `json:"n_ranks"`
		Nodes int     `json:"nnodes"`
	} `json:"header"`
	Metadata *struct {
		Version string `json:"inspector_output_format_version"`
		Written int64  `json:"dump_timestamp_us"`
		Host    string `json:"hostname"`
		PID     int    `json:"pid"`
	} `json:"metadata"`
	Collective *struct {
		Name   string         `json:"coll"`
		Number int64          `json:"coll_sn"`
		Bytes  uint64         `json:"coll_msg_size_bytes"`
		Micros float32        `json:"coll_exec_time_us"`
		Timer  string         `json:"coll_timing_source"`
		Times  inspectorTimes `json:"event_trace_ts"`
	} `json:"coll_perf"`
	Transfer *struct {
		Name   string         `json:"p2p"`
		Number int64          `json:"p2p_sn"`
		Peer   int            `json:"p2p_peer"`
		Bytes  uint64         `json:"p2p_msg_size_bytes"`
		Micros float32        `json:"p2p_exec_time_us"`
		Timer  string         `json:"p2p_timing_source"`
		Times  inspectorTimes `json:"event_trace_ts"`
	} `json:"p2p_perf"`
}

// inspectorTimes are what verbose output adds to a record, in microseconds by the host's clock.
type inspectorTimes struct {
	CollectiveLaunched int64 `json:"coll_start_ts"`
	TransferLaunched   int64 `json:"p2p_start_ts"`
	Channels           []struct {
		Ended int64 `json:"kernel_stop_ts"`
	} `json:"kernel_events"`
}

// An inspectedOp is what is kept of the record of one operation.
type inspectedOp struct {
	inspectedKey
	seat *inspectedSeat
	// bytes is the count that NCCL was given, times the size of the type.
	bytes  int64
	peer   int
	micros float32
	// The times are in microseconds, by the host's clock. Only verbose output has launched and ended.
	launched, ended, written int64
}

// An inspectedKey tells a communicator's operations apart. Each kind of collective is numbered on its own, from 0,
// and alike on all ranks. A rank's sends and receives are numbered together, from 1.
type inspectedKey struct {
	verb   string
	number int64
}

// An inspectedSeat is one rank of one communicator.
type inspectedSeat struct {
	comm commKey
	rank int
	// nodes counts the communicator's hosts, as NCCL sees them.
	nodes int
}

// An inspectedProcess is all that one process wrote.
type inspectedProcess struct {
	file, host string
	pid        int
	seats      map[inspectedSeat]*inspectedSeat
	ops        []inspectedOp
	// mayFilter says that the Inspector is of NCCL 2.30 or later, and so by default passes over small operations.
	mayFilter bool
}

func (p *inspectedProcess) String() string {
	return results.MaskSecrets(fmt.Sprintf("pid %d on %s", p.pid, p.host))
}

// An inspectorReader gathers the records of one file, which may be those of several files joined together.
type inspectorReader struct {
	path      string
	processes map[callerKey]*inspectedProcess
	verbs     verbCache
	last      inspectorRecord
	ops       int
}

// readInspector reads a file of Inspector's. A last record that is cut off, as when the job was killed, is left out.
func readInspector(path string, r io.Reader) (*File, error) {
	reader := inspectorReader{path: path, processes: map[callerKey]*inspectedProcess{}, verbs: verbCache{}}
	stream := newJSONStream(r)
	var err error
	for err == nil {
		err = reader.readNext(stream)
	}
	if !errors.Is(err, ErrCutOff) || len(reader.processes) == 0 {
		return nil, err
	}
	file := &File{kind: Inspector}
	for _, process := range reader.processes {
		file.inspected = append(file.inspected, process)
	}
	return file, nil
}

// readNext reads a record, or a list of records as "jq -s" makes. The end of the file gives ErrCutOff.
func (r *inspectorReader) readNext(stream *jsonStream) error {
	next, err := stream.peek()
	if err != nil {
		return err
	}
	switch next {
	case '[':
		return stream.eachItem(r.add)
	case '#', '/', '`', '=': // a comment, a fence of Markdown's, or the name that tail puts before each file
		return stream.skipLine()
	}
	text, err := stream.value()
	// An operation that took no time has a bandwidth that is not JSON. It is passed over, as if Inspector had lost it.
	if line, _, _ := bytes.Cut(stream.window, []byte("\n")); err != nil && bytes.Contains(line, []byte(`_gbs":inf`)) {
		return stream.skipLine()
	}
	if err != nil {
		return err
	}
	return r.add(text)
}

// add takes in the text of one record.
func (r *inspectorReader) add(text []byte) error {
	var record inspectorRecord
	if err := unmarshal(text, &record); err != nil {
		return err
	}
	if record.Header == nil && record.Metadata == nil {
		record.Header, record.Metadata = r.last.Header, r.last.Metadata
	}
	r.last = record
	header, metadata := record.Header, record.Metadata
	switch {
	case header == nil || metadata == nil:
		return damagedJSON(errors.New("a record lacks its header or its metadata"))
	case !strings.HasPrefix(metadata.Version, "v4."):
		return fmt.Errorf("it has version %q of Inspector's format, and only v4 is known",
			results.MaskSecrets(metadata.Version))
	case header.Rank < 0 || header.Rank >= header.Ranks || header.Ranks > MaxRanks:
		return damagedJSON(fmt.Errorf("a record is of rank %d among %d", header.Rank, header.Ranks))
	}
	op, isOp := r.opOf(record)
	if !isOp {
		return nil
	}
	if op.number < 0 || op.number > maxElements || op.bytes < 0 || op.bytes > maxElements {
		return damagedJSON(fmt.Errorf("operation %d has %d bytes", op.number, op.bytes))
	}
	r.ops++
	if r.ops > maxOps {
		return fmt.Errorf("it has more than the limit of %d operations", maxOps)
	}

	key := callerKey{host: metadata.Host, pid: metadata.PID}
	process := r.processes[key]
	if process == nil {
		process = &inspectedProcess{file: r.path, host: key.host, pid: key.pid, seats: map[inspectedSeat]*inspectedSeat{}}
		r.processes[key] = process
	}
	seat := inspectedSeat{comm: commKey{id: header.ID, size: header.Ranks}, rank: header.Rank, nodes: header.Nodes}
	if process.seats[seat] == nil {
		process.seats[seat] = new(seat)
	}
	op.seat, op.written = process.seats[seat], metadata.Written
	process.ops = append(process.ops, op)
	process.mayFilter = header.Name != nil
	return nil
}

// opOf gives the operation of a record. Other records, such as Inspector's own counters, give false.
func (r *inspectorReader) opOf(record inspectorRecord) (op inspectedOp, isOp bool) {
	var size uint64
	var timer string
	var times inspectorTimes
	if c := record.Collective; c != nil {
		op = inspectedOp{peer: Unknown, micros: c.Micros}
		op.verb, op.number = r.verbs.of(c.Name), c.Number
		size, timer, times = c.Bytes, c.Timer, c.Times
	} else if t := record.Transfer; t != nil {
		op = inspectedOp{peer: t.Peer, micros: t.Micros}
		op.verb, op.number = r.verbs.of(t.Name), t.Number
		size, timer, times = t.Bytes, t.Timer, t.Times
	} else {
		return op, false
	}
	op.launched = max(times.CollectiveLaunched, times.TransferLaunched)
	for _, channel := range times.Channels {
		op.ended = max(op.ended, channel.Ended)
	}
	// Inspector does not know the type uint8, and takes its size to be -1.
	op.bytes = max(int64(size), -int64(size))
	// This timer runs from the launch, and so includes the time in the GPU's queue.
	if timer == "collective_cpu" || op.micros < 0 {
		op.micros = 0
	}
	return op, true
}
