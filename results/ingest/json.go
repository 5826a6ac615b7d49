package ingest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"ncclbench/results"
	"ncclbench/results/store"
)

// A jsonReader walks JSON documents member by member, so that only one row is in memory.
type jsonReader struct {
	out  *output
	dec  *json.Decoder
	text *repairedJSON
}

// A fatalError, such as one of the writer, must not be taken for mere damage to the input.
type fatalError struct{ error }

func newJSONReader(out *output, r *bufio.Reader) jsonReader {
	text := &repairedJSON{r: r}
	return jsonReader{out: out, dec: json.NewDecoder(text), text: text}
}

// readJSON reads documents of nccl-tests' or ncclbench's, one after another. Damage ends the reading with a warning,
// and what came before it is kept.
func readJSON(out *output, r *bufio.Reader) error {
	j := newJSONReader(out, r)
	for j.dec.More() {
		d := &draft{}
		d.Context = results.Context{Tool: "nccl-tests", Backend: results.BackendNCCL}
		err := j.object(func(key string) error { return j.member(d, key) })
		if fatal, ok := errors.AsType[fatalError](err); ok {
			return fatal.error
		}
		isRun := d.begun || d.Rows != nil || d.Settings.Threads > 0 || d.Collective != ""
		if isRun {
			if err := out.finish(d); err != nil {
				return err
			}
		}
		switch {
		case err == nil:
			continue
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			out.warnf("the JSON stops before its end")
		default:
			out.warnf("the JSON cannot be read after byte %d: %v", j.dec.InputOffset(), err)
		}
		break
	}
	return j.text.failure
}

// expect consumes a bracket or a brace.
func (j jsonReader) expect(want json.Delim) error {
	got, err := j.dec.Token()
	if err == nil && got != want {
		return fmt.Errorf("found %.40v where %v belongs", got, want)
	}
	return err
}

// each calls item, which must consume it, for every item of a list or an object.
func (j jsonReader) each(open, shut json.Delim, item func() error) error {
	if err := j.expect(open); err != nil {
		return err
	}
	for j.dec.More() {
		j.text.sinceValue = 0
		if err := item(); err != nil {
			return err
		}
	}
	return j.expect(shut)
}

// object calls member with each key of an object. member must consume the value.
func (j jsonReader) object(member func(key string) error) error {
	return j.each('{', '}', func() error {
		key, err := j.dec.Token()
		if err != nil {
			return err
		}
		return member(fmt.Sprint(key))
	})
}

// value decodes the next value, and reports whether it had the right shape. If not, it is skipped with a warning.
func (j jsonReader) value(what string, into any) (bool, error) {
	err := j.dec.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		j.out.warnf("%s, before byte %d, was not read: unexpected %s in %q",
			what, j.dec.InputOffset(), wrong.Value, wrong.Field)
		return false, nil
	}
	return err == nil, err
}

// read decodes the next value and, if it has the right shape, passes it to use.
func read[T any](j jsonReader, what string, use func(T)) error {
	var v T
	ok, err := j.value(what, &v)
	if ok {
		use(v)
	}
	return err
}

// member reads the value of one key of a document into its run.
func (j jsonReader) member(d *draft, key string) error {
	switch key {
	case "ncclbench":
		return j.ownMember(d)
	case "ncclbench_untested":
		return read(j, key, func(text string) { d.end().Untested = text })
	case "runs":
		return j.each('[', ']', j.ownRun)
	case "results":
		return j.results(d)
	case "version":
		return read(j, key, func(version int) {
			if version > newestTestsJSON {
				j.out.warnf("nccl-tests' JSON version %d is newer than the known %d; it is read as that",
					version, newestTestsJSON)
			}
		})
	}
	return j.testsMember(d, key)
}

// testsMember reads one of the members that describe a run of nccl-tests, and skips any that it does not know.
func (j jsonReader) testsMember(d *draft, key string) error {
	switch key {
	case "start_time":
		return read(j, key, func(text string) { d.Start = localTime(text) })
	case "end_time":
		return read(j, key, func(text string) {
			if d.End != nil {
				d.End.Time = localTime(text)
			}
		})
	case "args":
		return read(j, key, func(args []string) {
			d.Context.Args = args
			d.Settings.Kernel, d.Settings.KernelBlocks = kernelOfArgs(args)
			if len(args) > 0 {
				d.Program = path.Base(args[0])
				d.Collective = collectiveOf(args[0])
			}
		})
	case "env":
		return read(j, key, func(env []string) { d.Context.Env = results.FilterEnv(env) })
	case "nccl_version":
		return read(j, key, func(code int) { d.Context.NCCL.Version = results.VersionFromCode(code) })
	case "config":
		return read(j, key, func(c testsConfig) { c.apply(&d.Run) })
	case "out_of_bounds":
		return read(j, key, func(v struct{ Count int64 }) {
			end := d.end()
			end.OutOfBounds = v.Count
			end.Failure = "" // the run got to its end, so an error before this was no failure
		})
	case "average_bus_bandwidth", "average_bus_bandwidith": // misspelt up to nccl-tests 2.17.8
		return read(j, key, func(v map[string]scalar) {
			end := d.end()
			end.AvgBusBW = v["bandwidth"].figure() + v["bandwidith"].figure()
			if v["okay"] == "false" {
				end.Limits = append(end.Limits, missedFloor(end.AvgBusBW))
			}
		})
	case "errors":
		return read(j, key, func(texts []string) {
			// NCCL's last error is also printed after a run that passed.
			if text := strings.TrimSpace(strings.Join(texts, " ")); text != "" && d.End == nil {
				d.end().Failure = text
			}
		})
	}
	return j.dec.Decode(new(json.RawMessage))
}

// ownMember reads the format's version in ncclbench's JSON, or what ncclbench's -J adds to nccl-tests' JSON.
func (j jsonReader) ownMember(d *draft) error {
	var value json.RawMessage
	if err := j.dec.Decode(&value); err != nil {
		return err
	}
	format, err := strconv.Atoi(string(value))
	if err != nil {
		var added struct {
			results.Context
			Kernel       string
			KernelBlocks int `json:"kernel_blocks"`
		}
		err := json.Unmarshal(value, &added)
		c := &d.Context
		c.Backend = cmp.Or(added.Backend, c.Backend)
		c.SharedGPU = added.SharedGPU
		c.Injected = added.Injected
		d.Settings.Kernel, d.Settings.KernelBlocks = added.Kernel, added.KernelBlocks
		return err
	}
	if err := store.CheckFormat(format); err != nil {
		return fatalError{err}
	}
	return nil
}

// ownRun reads one run of "show --format json".
func (j jsonReader) ownRun() error {
	var run results.Run
	if ok, err := j.value("a run", &run); !ok {
		return err
	}
	j.out.opt.fill(&run)
	j.out.runs++
	run.DeriveKind()
	d := &draft{Run: run, begun: true}
	err := j.out.w.Begin(&run)
	if err == nil {
		err = j.out.finish(d)
	}
	if err != nil {
		return fatalError{err}
	}
	return nil
}

// results reads nccl-tests' list of rows.
func (j jsonReader) results(d *draft) error {
	const mostHeldBytes = 4 << 20 // rows with the times of every iteration can be large
	index := 0
	heldFrom := j.dec.InputOffset()
	return j.each('[', ']', func() error {
		index++
		what := fmt.Sprint("result ", index)
		err := read(j, what, func(r testsResult) {
			row, err := r.row()
			if err != nil {
				j.out.warnf("%s was not read, because %v", what, err)
				return
			}
			d.add(row)
			if r.OutOfPlace != nil && r.OutOfPlace.CPUTime != "" {
				d.Settings.CPUTime = true
			}
		})
		if err == nil && (len(d.Rows) >= mostHeldRows || j.dec.InputOffset()-heldFrom > mostHeldBytes) {
			heldFrom = j.dec.InputOffset()
			if err := j.out.sendRows(d); err != nil {
				return fatalError{err}
			}
		}
		return err
	})
}
