package trace

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"ncclbench/results/trace/recording"
)

// A folder of recordings may hold several attempts at a job, and several jobs that ran side by side. Processes that
// share a communicator are of one job. No clock decides that.

// A member is one rank's part in a communicator, with the rank.
type member struct {
	*Membership
	rank *Rank
}

func (m member) createdAt() time.Time { return m.rank.Recorded.Started.Add(m.Created) }

// A recordedJob is the ranks of one job or attempt, and its communicators.
type recordedJob struct {
	ranks []*Rank
	comms [][]member
	// first and last are when its first process began and its last ended, by their hosts' clocks.
	first, last time.Time
	// launched has the launcher's numbers of its ranks, or is nil unless each rank has one of its own.
	launched map[int]bool
}

// joinRecordings gives the set the recordings of the latest job, and makes an earlier set of each other job's.
func (s *Set) joinRecordings() {
	ranks := latestCopies(s.recordings)
	s.recordings = nil
	jobs := mergeLaunchedTogether(connectedJobs(ranks))
	if unrecordedMembers(jobs) > maxOps {
		err := fmt.Errorf("with the other recordings, its communicators lack more than %d members", maxOps)
		s.leaveOut(Unreadable{Kind: Recording, Path: ranks[0].File, Rank: Unknown, Err: err})
		return
	}
	for i, recorded := range jobs {
		one := s.setForAttempt(i)
		recorded.fill(one.ensureJob(Recording))
		one.SideBySide = i > 0 && recorded.overlaps(jobs[i-1]) || i+1 < len(jobs) && recorded.overlaps(jobs[i+1])
		one.IsOver = recorded.last.Before(jobs[0].first)
		if one.Job(Dump) == nil {
			one.Folder, one.LastCall = filepath.Dir(recorded.ranks[0].File), recorded.last
		}
	}
}

// unrecordedMembers counts the members that communicators claim and no file has. Each takes memory all the same.
func unrecordedMembers(jobs []*recordedJob) int {
	count := 0
	for _, job := range jobs {
		for _, comm := range job.comms {
			count += comm[0].Size - len(comm)
		}
	}
	return count
}

// latestCopies gives the ranks of all files, in the order of their processes. Of two copies of one process's file, it
// takes the later.
func latestCopies(files []*File) []*Rank {
	type process struct {
		host    string
		pid     int
		started int64
	}
	latest := map[process][]*Rank{}
	for _, file := range files {
		r := file.recorded[0].Recorded
		key := process{host: r.Host, pid: r.PID, started: r.Started.UnixNano()}
		if kept := latest[key]; kept == nil || r.Alive > kept[0].Recorded.Alive {
			latest[key] = file.recorded
		}
	}
	inOrder := func(a, b process) int {
		return cmp.Or(cmp.Compare(a.host, b.host), cmp.Compare(a.pid, b.pid), cmp.Compare(a.started, b.started))
	}
	var ranks []*Rank
	for _, key := range slices.SortedFunc(maps.Keys(latest), inOrder) {
		ranks = append(ranks, latest[key]...)
	}
	return ranks
}

// communicatorsOf gathers the members of each communicator. With NCCL_COMM_ID a job's communicator has the same hash in
// every attempt, so a place that is taken already starts another communicator.
func communicatorsOf(ranks []*Rank) [][]member {
	type identity struct {
		hash uint64
		size int
	}
	var identities []identity
	members := map[identity][]member{}
	for _, r := range ranks {
		for _, m := range r.Recorded.Comms {
			key := identity{hash: m.Hash, size: m.Size}
			if members[key] == nil {
				identities = append(identities, key)
			}
			members[key] = append(members[key], member{Membership: m, rank: r})
		}
	}
	var comms [][]member
	for _, key := range identities {
		all := members[key]
		slices.SortStableFunc(all, func(a, b member) int { return a.createdAt().Compare(b.createdAt()) })
		first, taken := 0, map[int]bool{}
		for i, m := range all {
			if taken[m.Rank] {
				comms = append(comms, all[first:i])
				first, taken = i, map[int]bool{}
			}
			taken[m.Rank] = true
		}
		comms = append(comms, all[first:])
	}
	return comms
}

// connectedJobs sorts ranks into jobs. Two ranks are of one job if they share a communicator or a process.
func connectedJobs(ranks []*Rank) []*recordedJob {
	comms := communicatorsOf(ranks)
	// leaders leads from each file to the one that stands for its job.
	leaders := map[string]string{}
	leaderOf := func(r *Rank) string {
		file := r.File
		for leaders[file] != "" {
			leaders[file] = cmp.Or(leaders[leaders[file]], leaders[file]) // which shortens the way
			file = leaders[file]
		}
		return file
	}
	for _, comm := range comms {
		for _, m := range comm {
			if own, first := leaderOf(m.rank), leaderOf(comm[0].rank); own != first {
				leaders[own] = first
			}
		}
	}
	var jobs []*recordedJob
	byLeader := map[string]*recordedJob{}
	for _, r := range ranks {
		job := byLeader[leaderOf(r)]
		if job == nil {
			job = &recordedJob{first: r.Recorded.Started, launched: map[int]bool{}}
			byLeader[leaderOf(r)] = job
			jobs = append(jobs, job)
		}
		job.add(r)
	}
	for _, comm := range comms {
		job := byLeader[leaderOf(comm[0].rank)]
		job.comms = append(job.comms, comm)
	}
	return jobs
}

func (j *recordedJob) add(r *Rank) {
	j.ranks = append(j.ranks, r)
	if started := r.Recorded.Started; started.Before(j.first) {
		j.first = started
	}
	if ended := r.Recorded.Started.Add(r.Recorded.Alive); ended.After(j.last) {
		j.last = ended
	}
	number := r.Recorded.LauncherRank
	if j.launched == nil || j.launched[number] || number == recording.Unknown {
		j.launched = nil
	} else {
		j.launched[number] = true
	}
}

func (j *recordedJob) overlaps(other *recordedJob) bool {
	return !j.first.After(other.last) && !other.first.After(j.last)
}

// mergeLaunchedTogether joins the jobs that ran at one time and have different numbers from their launcher. They are
// parts of one job that has not used a communicator of all its ranks. The job that began last comes first.
func mergeLaunchedTogether(parts []*recordedJob) []*recordedJob {
	slices.SortStableFunc(parts, func(a, b *recordedJob) int { return b.first.Compare(a.first) })
	var jobs []*recordedJob
	for _, part := range parts {
		if len(jobs) == 0 || !jobs[len(jobs)-1].isLaunchedWith(part) {
			jobs = append(jobs, part)
			continue
		}
		job := jobs[len(jobs)-1]
		job.comms = append(job.comms, part.comms...)
		for _, r := range part.ranks {
			job.add(r)
		}
	}
	return jobs
}

func (j *recordedJob) isLaunchedWith(other *recordedJob) bool {
	isTaken := func(r *Rank) bool { return j.launched[r.Recorded.LauncherRank] }
	return j.launched != nil && other.launched != nil && j.overlaps(other) && !slices.ContainsFunc(other.ranks, isTaken)
}

// fill makes a Job of the ranks, whose groups can be compared by their addresses.
func (j *recordedJob) fill(job *Job) {
	j.number(job)
	widest := j.widest()
	shared := map[*Group]*Group{}
	for i, comm := range j.comms {
		group := job.groupOf(comm, comm[0].Size == widest[0].Size)
		replays := new(*group)
		replays.ReplayOf = group
		for _, m := range comm {
			group.Ambiguous = group.Ambiguous || m.Miscounted
			// Replays are numbered by counting back from the last.
			replays.Ambiguous = replays.Ambiguous || m.Blind != recording.Followed || m.rank.Recorded.Lost.Damaged > 0
			shared[m.Group], shared[m.Replays] = group, replays
			m.Group, m.Replays = group, replays
		}
		job.groups[groupKey{name: fmt.Sprint(i)}] = group
	}
	for _, r := range j.ranks {
		r.Recorded.byGroup = map[*Group]*Membership{}
		for _, m := range r.Recorded.Comms {
			r.Recorded.byGroup[m.Group], r.Recorded.byGroup[m.Replays] = m, m
		}
		for _, op := range r.Ops {
			if op.Group.Ranks == nil {
				op.Group = shared[op.Group] // op is a copy, but its Call is not
			}
		}
	}
}

// widest gives the recorded members of the largest communicator, or nil if the job has none.
func (j *recordedJob) widest() []member {
	if j.comms == nil {
		return nil
	}
	return slices.MaxFunc(j.comms, func(a, b []member) int {
		return cmp.Or(cmp.Compare(a[0].Size, b[0].Size), cmp.Compare(len(a), len(b)))
	})
}

// number gives the ranks the job's own numbers: the launcher's, or else those of the largest communicator if it has
// them all. Failing both, the job is Unnumbered.
func (j *recordedJob) number(job *Job) {
	widest := j.widest()
	switch {
	// A lone process may have inherited the number of the launcher's task that started all of its job.
	case j.launched != nil && (len(j.ranks) > 1 || widest == nil):
		for _, r := range j.ranks {
			r.Rank = r.Recorded.LauncherRank
		}
	case len(widest) == len(j.ranks):
		for _, m := range widest {
			m.rank.Rank = m.Rank
		}
	default:
		job.Unnumbered = true
		for i, r := range j.ranks {
			r.Rank = i
		}
	}
	for _, r := range j.ranks {
		job.Ranks[r.Rank] = r
		job.Size = max(job.Size, r.Rank+1)
	}
}

// groupOf makes the group of a communicator. A member that left no recording is Unknown, unless the communicator is
// the largest, has room for the whole job, and numbers the other members as the job does.
func (j *Job) groupOf(comm []member, isLargest bool) *Group {
	first := comm[0]
	// Eight digits tell a job's communicators apart, and begin the hash that NCCL's log and RAS give.
	group := &Group{Name: fmt.Sprintf("%.8s", fmt.Sprintf("%x", first.Hash)), Description: communicator}
	if first.Name != "" {
		group.Name += fmt.Sprintf(" %q", first.Name)
	}
	group.Nodes = first.Nodes
	group.Ranks = slices.Repeat([]int{Unknown}, first.Size)
	numbersAsJob := isLargest && !j.Unnumbered && first.Size >= j.Size
	for _, m := range comm {
		group.Ranks[m.Rank] = m.rank.Rank
		numbersAsJob = numbersAsJob && m.Rank == m.rank.Rank
	}
	if numbersAsJob {
		j.Size = first.Size
		for rank := range group.Ranks {
			group.Ranks[rank] = rank
		}
	}
	return group
}
