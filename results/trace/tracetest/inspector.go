package tracetest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// An Inspector is a version of NVIDIA's Inspector with its settings. The zero value is that of NCCL 2.30, which writes
// every operation as it finishes.
type Inspector struct {
	// Old is the version of NCCL 2.28, which names no communicator and has no sends or receives.
	Old     bool
	Verbose bool
	// AtEnd writes everything when the job ends, one communicator after another.
	AtEnd bool
	// LeastBytes is the size under which collectives are passed over.
	LeastBytes int
	// Loses, if set, tells by its index whether an entry is lost.
	Loses func(index int) bool
	// Run tells the communicators of different runs apart, and sets a run an hour after the one before.
	Run int
}

var inspectorNames = map[string]string{
	"all_reduce": "AllReduce", "all_gather": "AllGather", "reduce_scatter": "ReduceScatter", "broadcast": "Broadcast",
	"send": "Send", "recv": "Recv",
}

// Output gives what Inspector writes for the rank whose calls are in a dump. An entry's elements are NCCL's count.
func (in Inspector) Output(d *Dump, rank int) []byte {
	type record struct {
		group, body string
		written     int
	}
	var records []record
	numbers := map[string]int{}
	for index, entry := range d.Entries {
		group := entry["process_group"].([]any)[0].(string)
		verb, peers, isTransfer := strings.Cut(strings.TrimPrefix(entry["profiling_name"].(string), "nccl:"), " ")
		size := 4 * entry["input_sizes"].([]any)[0].([]any)[0].(int)
		millis, _ := entry["duration_ms"].(float64)
		micros := int(1e3 * cmp.Or(millis, 1))
		began := entry["time_created_ns"].(int)/1e3 + in.Run*3600e6

		kind, counter, peer := "coll", group+verb, ""
		number := numbers[counter]
		if isTransfer {
			kind, counter, peer = "p2p", group, `"p2p_peer":`+peers[strings.LastIndexAny(peers, "->")+1:]+","
			number = numbers[counter] + 1
		}
		numbers[counter]++
		isUnseen := entry["state"] != "completed" || size < in.LeastBytes || in.Old && isTransfer
		if isUnseen || in.Loses != nil && in.Loses(index) {
			continue
		}
		body := fmt.Sprintf(`"OP_perf":{"OP":%q,"OP_sn":%d,%s"OP_msg_size_bytes":%d,"OP_exec_time_us":%d,`+
			`"OP_timing_source":"kernel_gpu","OP_algobw_gbs":1.5,"OP_busbw_gbs":"nan"`,
			inspectorNames[verb], number, peer, size, micros)
		if in.Verbose {
			body += fmt.Sprintf(`,"event_trace_ts":{"OP_start_ts":%d,"kernel_events":[{"kernel_stop_ts":%d}]}`,
				began, began+micros)
		}
		records = append(records, record{group, strings.ReplaceAll(body, "OP", kind) + "}", began + micros})
	}
	if in.AtEnd && records != nil {
		end := records[len(records)-1].written
		slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(a.group, b.group) })
		for i := range records {
			records[i].written = end + 5*i
		}
	}

	name := `"comm_name":"unknown",`
	if in.Old {
		name = ""
	}
	var out bytes.Buffer
	for _, r := range records {
		members := d.Groups[r.group]
		fmt.Fprintf(&out, `{"header":{"id":"0x%da%s",%s"rank":%d,"n_ranks":%d,"nnodes":1},`,
			in.Run+1, r.group, name, slices.Index(members, rank), len(members))
		fmt.Fprintf(&out, `"metadata":{"inspector_output_format_version":"v4.0","git_rev":"","dump_timestamp_us":%d,`+
			`"hostname":"node%d","pid":%d},%s}`+"\n", r.written, rank/4, 1000*(in.Run+1)+rank, r.body)
	}
	return out.Bytes()
}
