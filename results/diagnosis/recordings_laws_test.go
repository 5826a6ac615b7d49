package diagnosis_test

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ncclbench/results/answer"
	"ncclbench/results/diagnosis"
	"ncclbench/results/trace/recording"
)

// recordedFaults plant a fault in the next all-reduce of one rank. The others have called it already.
var recordedFaults = []func(j *recordedJob, guilty int){
	func(*recordedJob, int) {},
	func(j *recordedJob, guilty int) { j.stop(soon, guilty) },
	func(j *recordedJob, guilty int) { j.exit(soon, j.random.IntN(2), guilty) },
	func(j *recordedJob, guilty int) { j.call(world, "all_reduce", running, guilty).Count++ },
	func(j *recordedJob, guilty int) { j.call(world, "all_gather", running, guilty) },
	func(j *recordedJob, guilty int) { j.call(world, "all_reduce", called, guilty) },
	func(j *recordedJob, guilty int) { j.call(world, "all_reduce", launched, guilty) },
	func(j *recordedJob, guilty int) { j.call(pair, "all_gather", running, guilty) },
}

// upTo gives a random time.
func (j *recordedJob) upTo(most time.Duration) time.Duration {
	return time.Duration(j.random.Int64N(int64(most)))
}

// eachRecordedJob calls check with healthy jobs of 4 to 12 ranks that have not ended yet.
func eachRecordedJob(times int, check func(seed int, j *recordedJob)) {
	for seed := range times {
		random := rand.New(rand.NewPCG(uint64(seed), 35))
		j := newRecordedJob(random, 4+2*random.IntN(5), 30+random.IntN(10))
		for _, r := range j.ranks {
			r.Copied = seed%3 == 0
		}
		check(seed, j)
	}
}

// eachRecordedHang calls check with jobs that have hung for 10 s or more. Each file is up to 2 s out of date.
func eachRecordedHang(times int, check func(j *recordedJob, guilty int)) {
	eachRecordedJob(times*len(recordedFaults), func(seed int, j *recordedJob) {
		guilty := j.random.IntN(len(j.ranks))
		j.call(world, "all_reduce", running, j.allBut(guilty)...)
		for _, rank := range j.allBut(guilty) { // their programs run ahead
			j.call(pair, "all_gather", launched, rank)
		}
		lasted := 12*time.Second + j.upTo(time.Minute)
		for _, rank := range j.all() {
			j.stop(lasted-j.upTo(2*time.Second), rank)
		}
		recordedFaults[seed%len(recordedFaults)](j, guilty)
		check(j, guilty)
	})
}

func TestLawARecordedFaultAnywhereShows(t *testing.T) {
	eachRecordedHang(6, func(j *recordedJob, guilty int) {
		d := j.files("job").diagnose(t, diagnosis.Options{})
		if d.Verdict != answer.Found || !slices.Equal(d.Culprits, []int{guilty}) {
			t.Errorf("rank %d is guilty, but got %s", guilty, textOf(t, d))
		}
	})
}

func TestLawLessOfARecordingClearsNothing(t *testing.T) {
	eachRecordedHang(2, func(j *recordedJob, guilty int) {
		// The rank may be any, since a gap in a victim's recording must not make it a culprit.
		rank := []int{guilty, j.random.IntN(len(j.ranks))}[j.random.IntN(2)]
		files, path := j.files("job"), j.pathOf("job", rank)
		whole := files[path]
		damagedAt := func(offset int) []byte {
			return slices.Concat(whole[:offset], bytes.Repeat([]byte{0xa5}, 24), whole[offset+24:])
		}
		j.asOf(rank, j.now-2500*time.Millisecond)
		for name, data := range map[string][]byte{
			"missing":                 nil,
			"of no bytes":             {},
			"all zeros":               make([]byte, len(whole)),
			"cut off":                 whole[:1+j.random.IntN(len(whole)-1)],
			"damaged at its start":    damagedAt(0),
			"damaged in its table":    damagedAt(600),
			"damaged in its last two": damagedAt(len(whole) - 24 - j.random.IntN(2*192)),
			"early":                   j.files("job")[path],
		} {
			files[path] = data
			if data == nil {
				delete(files, path)
			}
			d := files.diagnose(t, diagnosis.Options{})
			if d.Verdict == answer.Clear || slices.ContainsFunc(d.Culprits, func(rank int) bool { return rank != guilty }) {
				t.Errorf("rank %d is guilty and the file of %d is %s, but got %s", guilty, rank, name, textOf(t, d))
			}
		}
	})
	// Nor is a job that finished cleared without all its files.
	eachRecordedJob(4, func(_ int, j *recordedJob) {
		j.exit(soon, 0, j.all()...)
		files := j.files("job")
		delete(files, j.pathOf("job", j.random.IntN(len(j.ranks))))
		if d := files.diagnose(t, diagnosis.Options{}); d.Verdict != answer.Undecided {
			t.Errorf("a file is missing, but got %s", textOf(t, d))
		}
	})
}

func TestLawRecordedHealthIsCleared(t *testing.T) {
	blindness := []recording.Blindness{recording.Followed, recording.Followed, recording.LevelCalls, recording.AfterBroadcast}
	eachRecordedJob(120, func(seed int, j *recordedJob) {
		blind := blindness[j.random.IntN(len(blindness))]
		j.blindFrom(blind)
		j.steps(3)
		want := answer.Undecided
		for _, rank := range j.all() {
			j.exit(j.upTo(3*time.Second)+soon, 0, rank)
		}
		switch seed % 5 {
		case 0: // it has finished, and a late rank would show only in its kernels
			if blind == recording.Followed {
				want = answer.Clear
			}
		case 1: // it has just finished, but some files do not show that yet
			j.asOf(j.random.IntN(len(j.ranks)), j.now-j.upTo(2*time.Second))
		case 2: // it is running, and its files are of different moments
			for _, rank := range j.all() {
				j.asOf(rank, j.now-j.upTo(2*time.Second))
			}
		case 3: // all were killed within a second or so
			killed := j.now - time.Second
			for _, rank := range j.all() {
				j.asOf(rank, killed)
			}
			j.now = killed
			first := j.random.IntN(len(j.ranks))
			for _, rank := range j.allBut(first) {
				j.call(world, "all_reduce", running, rank)
				j.stop(j.upTo(1500*time.Millisecond), rank)
			}
		case 4: // all are saving a checkpoint
			for _, rank := range j.all() {
				j.asOf(rank, j.now+10*time.Minute-j.upTo(2*time.Second))
			}
		}
		d := j.files("job").diagnose(t, diagnosis.Options{})
		if d.Verdict != want || strings.HasPrefix(d.Summary, "rank") {
			t.Errorf("healthy job %d gave %s", seed, textOf(t, d))
		}
	})
}

func TestLawClutterChangesNoRecording(t *testing.T) {
	eachRecordedHang(1, func(j *recordedJob, _ int) {
		files := j.files("job")
		want := textOf(t, files.diagnose(t, diagnosis.Options{}))
		maps.Copy(files, j.files("job/copy").packed(t))
		maps.Copy(files, clutter)
		order := slices.Sorted(maps.Keys(files))
		j.random.Shuffle(len(order), func(i, k int) { order[i], order[k] = order[k], order[i] })
		if got := textOf(t, files.diagnose(t, diagnosis.Options{}, order...)); got != want {
			t.Errorf("clutter made\n%s\nof\n%s", got, want)
		}
	})
}

func TestLawCommandsAgreeOnRecordings(t *testing.T) {
	eachRecordedHang(1, func(j *recordedJob, _ int) {
		files := j.files("job")
		d := files.diagnose(t, diagnosis.Options{})
		checkFormatsAgree(t, d.Answer())
		set, _ := files.read(t)
		if notice, isStalled := diagnosis.Stall(set, 5*time.Second); !isStalled || notice.Summary != d.Summary {
			t.Errorf("the notice of a stall says %q, and explain %q", notice.Summary, d.Summary)
		}
	})
}
