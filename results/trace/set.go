package trace

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"ncclbench/results"
	"ncclbench/results/nccllog"
)

// A Set is all the traces of one job. Give it every file and every line of the logs, call Finish, and then ask it
// for the Job of each kind. The zero Set is ready to use.
type Set struct {
	// Earlier has the dumps and the watchdog's lines of the job's earlier attempts, the latest first, and then the
	// recordings of earlier attempts and of other jobs.
	Earlier []*Set
	// SideBySide says that the set's recorded job ran at the same time as another. IsOver says that it had ended before
	// the latest began.
	SideBySide, IsOver bool
	// Logged has the watchdog's lines, and is not nil, if they lie with this attempt's dumps but fit no dumps.
	Logged *Set
	// LocallyNumbered has the names of two dumps that show all to be numbered within their hosts. None is then read.
	LocallyNumbered []string
	// Folder holds this attempt's dumps, and LastCall is the time of the last call in them.
	Folder   string
	LastCall time.Time
	// Outdated has the ranks whose only dump is of an earlier attempt, and by how much it is older than the others.
	Outdated map[int]time.Duration
	// Unreadable has the traces that are there, but could not be read.
	Unreadable []Unreadable
	// Warnings name what was left out, and why.
	Warnings []string

	jobs map[Kind]*Job
	// dumps and recordings wait here until Finish, since only all of them together tell the attempts apart.
	dumps, recordings []*File

	calls    callLog
	watchdog watchdogLog

	// inspected waits for Finish too.
	inspected []*inspectedProcess
}

// An Unreadable is a trace that could not be read.
type Unreadable struct {
	Kind Kind
	Path string
	// Rank is the rank that the path tells of, or Unknown.
	Rank int
	Err  error
}

// IsUnreadable reports whether a rank left a trace of a kind that could not be read.
func (s *Set) IsUnreadable(kind Kind, rank int) bool {
	return slices.ContainsFunc(s.Unreadable, func(u Unreadable) bool { return u.Kind == kind && u.Rank == rank })
}

// Job returns the traces of a kind, or nil if there are none.
func (s *Set) Job(kind Kind) *Job {
	if job := s.jobs[kind]; job != nil && len(job.Ranks) > 0 {
		return job
	}
	return nil
}

// ensureJob returns the job of a kind, which it makes if there is none yet.
func (s *Set) ensureJob(kind Kind) *Job {
	if s.jobs == nil {
		s.jobs = map[Kind]*Job{}
	}
	if s.jobs[kind] == nil {
		s.jobs[kind] = &Job{Kind: kind, Ranks: map[int]*Rank{}, groups: map[groupKey]*Group{}}
	}
	return s.jobs[kind]
}

func (s *Set) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, results.MaskSecrets(fmt.Sprintf(format, args...)))
}

// StartLog is called before the lines of each log. Even an empty log shows that the rank in its name existed.
func (s *Set) StartLog(path string) {
	s.watchdog.startFile(path)
}

// Line takes in one message of a log.
func (s *Set) Line(line nccllog.Line) {
	if line.PID != 0 { // only NCCL's own lines carry a process id
		s.calls.addLine(line)
	} else {
		s.watchdog.addLine(line)
	}
}

// Skip notes a trace that Parse could not read.
func (s *Set) Skip(kind Kind, path string, err error) {
	rank := rankInTraceName(path)
	if kind == Inspector || kind == Recording { // their names have a pid, and no rank
		rank = Unknown
	}
	s.leaveOut(Unreadable{Kind: kind, Path: path, Rank: rank, Err: err})
}

func (s *Set) leaveOut(u Unreadable) {
	s.warnf("%s is left out: %v", u.Path, u.Err)
	s.Unreadable = append(s.Unreadable, u)
}

// Add takes in a file.
func (s *Set) Add(file *File) {
	switch file.kind {
	case Inspector:
		s.inspected = append(s.inspected, file.inspected...)
	case Dump:
		s.dumps = append(s.dumps, file)
	case Recording:
		s.recordings = append(s.recordings, file)
	default:
		s.join(file)
	}
}

// join joins a file to the others of its kind.
func (s *Set) join(file *File) {
	job := s.ensureJob(file.kind)
	if file.job != nil {
		if earlier := job.Sorted(); earlier != nil {
			s.warnf("%s is left out: only the last RAS report is read", earlier[0].File)
		}
		s.jobs[file.kind] = file.job
		return
	}
	job.Size = max(job.Size, file.jobSize)
	job.GroupsAssumed = job.GroupsAssumed || file.annotated
	shared := job.shareGroups(file)
	r := file.rank
	checked := map[*Group]bool{}
	for _, op := range r.Ops {
		if group := shared[op.Group]; group != nil {
			op.Group = group // op is a copy, but its Call is not
		}
		if !checked[op.Group] && op.Group.Ranks != nil && !slices.Contains(op.Group.Ranks, r.Rank) {
			err := fmt.Errorf("it is taken for rank %d's, which is not in %v that it uses", r.Rank, op.Group)
			s.leaveOut(Unreadable{Kind: file.kind, Path: r.File, Rank: Unknown, Err: err})
			return
		}
		checked[op.Group] = true
	}
	job.Size = max(job.Size, r.Rank+1)
	job.Ranks[r.Rank] = s.better(job.Ranks[r.Rank], r)
}

// shareGroups gives, for each of a file's own groups, the job's one Group for it. Groups can then be compared
// across ranks by their addresses.
func (j *Job) shareGroups(file *File) map[*Group]*Group {
	shared := map[*Group]*Group{}
	for name, own := range file.groups {
		key := file.keyOf(name)
		group := j.groups[key]
		if group == nil {
			group = &Group{Name: name, Ranks: parseNumbers(key.members, MaxRanks), Stateless: own.Stateless}
			j.groups[key] = group
			if group.Ranks != nil {
				j.Size = max(j.Size, slices.Max(group.Ranks)+1)
			}
		}
		if group.Description == "" {
			group.Description = own.Description
		}
		shared[own] = group
	}
	return shared
}

// better chooses between two traces of one rank, of which the first may be nil. It takes the later trace, or of
// two forms of one dump the form with the stacks.
func (s *Set) better(first, second *Rank) *Rank {
	if first == nil {
		return second
	}
	kept, dropped := first, second
	firstOp, secondOp := lastOp(first), lastOp(second)
	if secondOp.Time > firstOp.Time || secondOp.Time == firstOp.Time && firstOp.Site == "" {
		kept, dropped = second, first
	}
	if firstOp.Time != secondOp.Time {
		s.warnf("%s is left out: %s is a later trace of rank %d", dropped.File, kept.File, kept.Rank)
	}
	return kept
}

// lastOp gives a rank's last operation, or an empty one if it has none.
func lastOp(r *Rank) Op {
	if len(r.Ops) == 0 {
		return Op{Call: &Call{}}
	}
	return r.Ops[len(r.Ops)-1]
}

// Finish makes the jobs of the logs' lines, and fills in what only all files together tell. It is called once,
// after the last file.
func (s *Set) Finish() {
	s.finishCalls()
	s.finishInspector()
	s.joinDumps()
	attempts := append([]*Set{s}, s.Earlier...)
	var unreadable []Unreadable
	for _, one := range attempts {
		unreadable = append(unreadable, one.Unreadable...)
	}
	// disowned are the watchdog's lines that the dumps nearest to them, those of disowner, contradict.
	var disowned map[int]*watchedRank
	var disowner *Set
	for _, one := range attempts {
		mayOwn := func(folder string) bool { return one.mayOwn(folder, attempts) }
		isOthers := func(u Unreadable) bool { return !mayOwn(filepath.Dir(u.Path)) }
		one.Unreadable = slices.DeleteFunc(slices.Clone(unreadable), isOthers)
		if logged := s.watchdog.ranksIn(mayOwn, one.warnf); !one.dumpsContradict(logged) {
			one.finishWatchdog(logged)
		} else if disowned == nil {
			disowned, disowner = logged, one
		}
		one.completeJobs()
	}
	if disowned != nil && !slices.ContainsFunc(attempts, func(one *Set) bool { return one.Job(Watchdog) != nil }) {
		disowner.Logged = &Set{}
		disowner.Logged.finishWatchdog(disowned)
		disowner.Logged.completeJobs()
	}
	s.joinRecordings()
	for _, earlier := range s.Earlier {
		s.Warnings = append(s.Warnings, earlier.Warnings...)
	}
	if profiles := s.Job(Profile); profiles != nil && profiles.GroupsAssumed {
		s.warnf("profiles from before PyTorch 2.2 name no groups, so every call is taken for one of all ranks; " +
			"they have sizes only with record_shapes=True, and may lack batched sends and receives")
	}
}

// joinDumps joins the dumps of the latest attempt to the set, and makes a set of each earlier attempt's.
func (s *Set) joinDumps() {
	if s.dumps == nil {
		return
	}
	attempts := s.splitAttempts(s.dumps)
	s.dumps = nil
	s.LocallyNumbered = findLocalNumbers(attempts)
	if s.LocallyNumbered != nil {
		s.warnf("the dumps are left out: each name must end in the rank within the job, and not within the host")
		return
	}
	for i, a := range attempts {
		one := s.setForAttempt(i)
		one.Folder = a.folder()
		one.LastCall = time.Unix(0, a.last)
		one.Outdated = a.outdated
		for _, file := range a.files {
			one.join(file)
		}
	}
}

// setForAttempt gives the set that an attempt's traces go into. The latest attempt has index 0, and gets s itself.
// Any other gets a new set, which is added to Earlier.
func (s *Set) setForAttempt(index int) *Set {
	if index == 0 {
		return s
	}
	earlier := &Set{}
	s.Earlier = append(s.Earlier, earlier)
	return earlier
}

// completeJobs fills in the job's size, and what follows from it.
func (s *Set) completeJobs() {
	size := s.jobSize()
	for _, job := range s.jobs {
		// RAS and NCCL's log list their own ranks and groups.
		if job.Kind != RAS && job.Kind != CallLog && job.Kind != Inspector {
			job.Size = size
			job.completeGroups()
			job.alignWindows()
			job.completeRootedCalls()
			job.completeAnnotatedCalls()
		}
	}
}

// jobSize is the most ranks that any file shows the job to have.
func (s *Set) jobSize() int {
	size := 0
	for _, c := range s.calls.callersInOrder {
		size = max(size, c.largestComm)
	}
	for _, job := range s.jobs {
		if !job.Unnumbered {
			size = max(size, job.Size)
		}
	}
	for _, u := range s.Unreadable {
		if u.Kind == Dump {
			size = max(size, u.Rank+1)
		}
	}
	for rank := range s.Outdated {
		size = max(size, rank+1)
	}
	return size
}

// completeGroups gives members to the groups that no file lists, where they can be known: the default group has
// all ranks, and with every rank's profile a group has the ranks that use it.
func (j *Job) completeGroups() {
	users := map[*Group][]int{}
	for _, r := range j.Sorted() {
		for _, op := range r.Ops {
			if op.Group.Ranks != nil {
				continue
			}
			if ranks := users[op.Group]; ranks == nil || ranks[len(ranks)-1] != r.Rank {
				users[op.Group] = append(ranks, r.Rank)
			}
		}
	}
	for group, ranks := range users {
		if group.IsDefault() {
			for rank := range j.Size {
				group.Ranks = append(group.Ranks, rank)
			}
		} else if j.Kind == Profile && len(j.Ranks) == j.Size {
			group.Ranks = ranks
		}
	}
}

// completeRootedCalls gives gathers and scatters the same sizes on every rank, which needs their groups' sizes.
// Only the root's dump shows the larger buffer, and it has a scatter's two buffers swapped.
func (j *Job) completeRootedCalls() {
	completed := map[*Call]bool{}
	for _, r := range j.Ranks {
		for _, op := range r.Ops {
			call := op.Call
			if call.Verb != Gather && call.Verb != Scatter || completed[call] {
				continue
			}
			completed[call] = true
			block := call.In
			if j.Kind == Dump && call.Out > call.In {
				call.Peer = slices.Index(call.Group.Ranks, r.Rank)
			} else if j.Kind == Profile && call.Verb == Scatter {
				block = call.Out
			}
			call.setCount(block, max(1, len(call.Group.Ranks)))
		}
	}
}
