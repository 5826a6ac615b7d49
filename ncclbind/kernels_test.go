package ncclbind

import (
	"bytes"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"ncclbench/bench/backend"
	"ncclbench/bench/elem"
	"ncclbench/bench/pattern"
	"ncclbench/ncclbind/stubs"
)

// A process can load one set of stand-ins, so the tests share it.
var (
	standIns      string
	buildStandIns = sync.OnceValue(func() error { return stubs.Build(standIns) })
)

func TestMain(m *testing.M) {
	var err error
	if standIns, err = os.MkdirTemp("", "stand-ins"); err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(standIns)
	m.Run()
}

// oneRank sets up a single rank with buffers of so many bytes, on the real GPU
// or on the stand-ins, which run the kernels' source on the CPU.
func oneRank(t testing.TB, realGPU bool, bytes int64) *GPUs {
	t.Helper()
	driverName, choice := "libcuda.so.1", ""
	if !realGPU {
		must(t, buildStandIns())
		driverName, choice = filepath.Join(standIns, driverName), filepath.Join(standIns, "nccl")
	}
	driver, err := openDriver(driverName)
	if realGPU && (err != nil || driver.Devices[0].Name == "Stub GPU") {
		t.Skip("it needs a real GPU, and this machine has none")
	}
	must(t, err)
	library, err := Load(choice)
	if realGPU && err != nil && strings.Contains(err.Error(), "no NCCL was found") {
		t.Skipf("it needs NCCL: %v", err)
	}
	must(t, err)
	g := Open(driver, library, []int{0})
	endpoint, err := g.Attach(backend.Group{Ranks: 1, Threads: 1})
	must(t, err)
	must(t, g.Connect([][]byte{endpoint}))
	must(t, g.Allocate([2]int64{bytes, bytes}))
	t.Cleanup(func() {
		must(t, g.Close())
		runtime.UnlockOSThread()
	})
	return g
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The real GPU comes first: once the stand-in is loaded, it answers to the driver's name.
func TestGPUKernelsMatchThePattern(t *testing.T) { kernelsMatchThePattern(t, true) }

func TestKernelSourceMatchesThePattern(t *testing.T) { kernelsMatchThePattern(t, false) }

func kernelsMatchThePattern(t *testing.T, realGPU bool) {
	const room = 12 * pattern.TileBytes
	g, random := oneRank(t, realGPU, room), rand.New(rand.NewPCG(7, 7))
	for _, typ := range elem.Types() {
		streams := []pattern.Stream{pattern.Raw(1, typ)}
		for _, op := range elem.Ops() {
			for _, ranks := range []int{1, 2, 3, 8, 1000, 4096} {
				seed := random.Uint64()
				streams = append(streams, pattern.Result(seed, typ, op, ranks), pattern.Input(seed, typ, op, ranks, random.IntN(ranks)))
			}
		}
		for _, stream := range streams {
			// Any alignment and length, and indexes on both sides of 2^32.
			s := backend.Segment{
				At:    backend.Place{Offset: 64 + random.Int64N(2)*random.Int64N(16)*typ.Size},
				Count: 1 + random.Int64N(3000)>>random.IntN(12), Rows: 1 + random.Int64N(2)*random.Int64N(4),
				First: 1<<32 - random.Int64N(3000), Stride: random.Int64N(1 << 40), Stream: stream,
			}
			fillAndCheck(t, g, typ, s, random)
		}
		// Long runs meet a line again, and here pass on to the next tile too. The CPU takes a sample.
		for i, stream := range streams {
			if i == 0 || realGPU && stream.Ranks == 3 {
				fillAndCheck(t, g, typ, longRuns(stream, random), random)
			}
		}
		if typ.Class == elem.Float {
			digest(t, g, typ, 3001)
			nearMisses(t, g, typ)
		}
	}
	digest(t, g, elem.Float32, pattern.TileBytes/2+1) // with each line twice
}

// longRuns is one or two runs, of up to 11 tiles in all and at any alignment, near the start of a new tile.
func longRuns(stream pattern.Stream, random *rand.Rand) backend.Segment {
	size := int64(stream.Size)
	perTile := pattern.TileBytes / size
	rows := 1 + random.Int64N(2)
	count := (perTile + random.Int64N(10*perTile)) / rows
	return backend.Segment{
		At:    backend.Place{Offset: 64 + random.Int64N(300)*size},
		Count: count, Rows: rows, First: 1<<32 - random.Int64N(count+perTile), Stride: random.Int64N(2 * count),
		Stream: stream,
	}
}

// nearMisses checks averages that are off by a few steps, either way, so that some lie on each side of the tolerance.
func nearMisses(t *testing.T, g *GPUs, typ elem.Type) {
	var accepted, rejected int64
	for _, ranks := range []int{3, 4} {
		right := backend.Segment{Count: 1000, Rows: 1, Stream: pattern.Result(4, typ, elem.Avg, ranks)}
		for steps := -12.0; steps <= 12; steps++ {
			off := right
			off.Stream.Factor *= math.Pow(1+math.Ldexp(1, 1-typ.Precision), steps/2)
			var want int64
			for i := range right.Count {
				if !right.Stream.Accepts(right.Want(i), off.Want(i)) {
					want++
				} else if right.Want(i) != off.Want(i) {
					accepted++
				}
			}
			rejected += want
			must(t, g.Fill([][]backend.Segment{{off}}))
			verdicts, err := g.Check([][]backend.Segment{{right}})
			if must(t, err); verdicts[0].Wrong != want {
				t.Fatalf("%s, %d ranks, %g steps off: %d are wrong, want %d", typ, ranks, steps/2, verdicts[0].Wrong, want)
			}
		}
	}
	if accepted == 0 || rejected == 0 {
		t.Fatalf("%s: %d near misses are right and %d wrong, so the tolerance was not tested", typ, accepted, rejected)
	}
}

// digest has the kernels hash so many elements that lie out of line, and have no right value.
func digest(t *testing.T, g *GPUs, typ elem.Type, count int64) {
	stream := pattern.OrderDependent(5, typ, 1)
	s := backend.Segment{At: backend.Place{Offset: typ.Size}, Count: count, Rows: 1, Stream: stream}
	var want backend.Verdict
	for i := range s.Count {
		want.Digest += pattern.Digest(i, s.Want(i))
	}
	must(t, g.Fill([][]backend.Segment{{s}}))
	verdicts, err := g.Check([][]backend.Segment{{s}})
	if must(t, err); verdicts[0] != want {
		t.Fatalf("%+v: the verdict is %+v, want %+v", s, verdicts[0], want)
	}
}

func fillAndCheck(t *testing.T, g *GPUs, typ elem.Type, s backend.Segment, random *rand.Rand) {
	total := s.Count * s.Rows
	around := backend.Segment{At: s.At.Plus(-typ.Size), Count: total + 2, Rows: 1, Stream: pattern.Raw(9, typ)}
	must(t, g.Fill([][]backend.Segment{{around, s}}))
	got := make([]byte, around.Count*typ.Size)
	must(t, g.singles[0].read(unsafe.Pointer(&got[0]), g.address(0, around.At), int64(len(got))))
	want := make([]byte, len(got))
	typ.Store(want, 0, around.Want(0))
	typ.Store(want, total+1, around.Want(total+1))
	for row := range s.Rows {
		for offset, piece := range s.Stream.Pieces(s.First+row*s.Stride, s.Count) {
			copy(want[(1+row*s.Count)*typ.Size+offset:], piece)
		}
	}
	for i, differ := int64(0), !bytes.Equal(got, want); differ; i++ {
		if typ.Load(got, i) != typ.Load(want, i) {
			t.Fatalf("%s, %+v: element %d is %#x, want %#x", typ, s, i-1, typ.Load(got, i), typ.Load(want, i))
		}
	}

	edge := around
	edge.Count = 1
	check := func(want backend.Verdict) {
		verdicts, err := g.Check([][]backend.Segment{{edge, s}})
		must(t, err)
		if verdicts[0] != want {
			t.Fatalf("%s, %+v: the verdict is %+v, want %+v", typ, s, verdicts[0], want)
		}
	}
	check(backend.Verdict{})
	first := random.Int64N(total)
	spoilt := map[int64]bool{first: true, total - 1: true}
	for i := range spoilt {
		one := backend.Segment{At: s.At.Plus(i * typ.Size), Count: 1, Rows: 1, First: s.First + i/s.Count*s.Stride + i%s.Count, Stream: s.Stream, Inverted: true}
		must(t, g.Fill([][]backend.Segment{{one}}))
	}
	check(backend.Verdict{Wrong: int64(len(spoilt)), Segment: 1, Index: first, Got: ^s.Want(first) & typ.Mask()})

	// An output is poisoned before an operation, and none of that may pass for a result.
	poison := s
	poison.Inverted = true
	must(t, g.Fill([][]backend.Segment{{poison}}))
	check(backend.Verdict{Wrong: total, Segment: 1, Got: ^s.Want(0) & typ.Mask()})
}
