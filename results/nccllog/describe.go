package nccllog

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results/units"
)

// describe puts the first lead into words. The other leads share its cause, have another, or only follow from it.
// difference says how the processes' versions or networks differ, where that is the cause.
func describe(leads []lead, difference string, j *job) *Explanation {
	first := leads[0]
	e := &Explanation{Echo: first.Weight == isEcho, Symptom: first.weightInJob() >= isEcho}
	usual := e.setCause(first)
	r := usual
	if ofKernel := e.blameKernel(first); ofKernel != nil {
		r = ofKernel
	} else if difference == "" {
		r = e.refineCause(usual, first, j)
	}
	roles := assignRoles(leads)
	e.setHeadline(first, roles.culprits)

	e.addEvidence(difference)
	if r.detail != nil {
		e.addEvidence(r.detail(first.Excerpt))
	}
	e.addAdvice(r.fix)
	if e.Certainty != Proven && difference == "" {
		for _, other := range r.alternatives(first.Text) {
			e.addAdvice(other)
		}
	}
	if e.Refined && usual.cause != "" && !e.Symptom && first.Weight <= isLikely && j.Provider != "cxi" {
		e.addAdvice("or else " + usual.cause)
	}
	e.addQuotes(first)
	e.addLaterWarning(first)
	onlyProgramSpoke := first.Level == NotNCCL && first.Excerpt.Log == "" && first.Err == ""
	if onlyProgramSpoke && first.weightInProcess() == isSymptom && r.id != ruleCrash {
		e.addAdvice("the log has no warning of NCCL's: run the job again with NCCL_DEBUG=INFO, and explain that log")
	}
	for _, id := range slices.Sorted(maps.Keys(roles.alsoFailed)) {
		e.addEvidence(cmp.Or(who(roles.alsoFailed[id]), "another process") + " also failed: " + ruleByID(id).cause)
	}
	if names := who(roles.followers); names != "" {
		e.addEvidence(names + " failed too, probably as a result")
	}
	e.addLogs(slices.Concat(roles.culprits, roles.followers))
	return e
}

// describeDisagreement explains a job whose processes differ in a way that none of them logged as the cause.
func describeDisagreement(id, difference string, processes []Process, leads []lead) *Explanation {
	r := ruleByID(id)
	e := &Explanation{Kind: id, Certainty: Likely, Cause: likelyCause + r.cause}
	e.lines = []string{"the ranks could not connect: " + e.Cause}
	e.addEvidence(difference)
	e.addAdvice(r.fix)
	if len(leads) > 0 {
		e.addQuotes(leads[0])
	}
	all := make([]*Process, len(processes))
	for i := range processes {
		all[i] = &processes[i]
	}
	e.addLogs(all)
	return e
}

const likelyCause = "the likely cause is that "

// setCause fills in Kind, Certainty and Cause, and returns the rule whose advice applies.
func (e *Explanation) setCause(first lead) *rule {
	r := ruleByID(first.Rule)
	wait, timedOut := waitIn(first.Text)
	switch {
	case r.id == ruleHang && timedOut:
		r = wait.rule()
		e.Certainty = Likely
		e.Cause = likelyCause + r.cause
	case r.cause == "":
		e.Certainty, e.Cause = Unknown, "the cause is unknown"
	case first.Weight == isSure:
		e.Certainty, e.Cause = Proven, r.cause
	case first.weightInProcess() >= isEcho && r.usually == "":
		e.Certainty, e.Cause = Unknown, "the cause is unknown: "+r.cause
	case first.weightInProcess() >= isEcho:
		e.Certainty, e.Cause = Unknown, r.cause
	default:
		e.Certainty, e.Cause = Likely, likelyCause+r.cause
	}
	if r.usually != "" {
		e.Cause += "; most often " + r.usually
	}
	// These causes say less than the message does.
	if r.id == ruleException || first.broad || first.Weight == isUnknownWarning {
		e.Cause = withEvidence(e.Cause, gistOf(first.Text))
	}
	e.Kind = r.id
	return r
}

// refineCause replaces the usual cause of the first lead if the job's facts point to another. It returns the rule
// whose advice applies.
func (e *Explanation) refineCause(usual *rule, first lead, j *job) *rule {
	r, evidence := refine(usual, j, first.clue)
	if evidence == "" {
		return usual
	}
	e.Refined, e.Kind, e.Certainty = true, r.id, Likely
	e.Cause = likelyCause + withEvidence(r.cause, evidence)
	return r
}

// withEvidence puts a few words of evidence, if there are any, after a cause.
func withEvidence(cause, evidence string) string {
	if evidence == "" {
		return cause
	}
	return cause + " (" + evidence + ")"
}

// alternatives gives a line of advice for each other cause that a message with this text may have.
func (r *rule) alternatives(text string) (advice []string) {
	for _, other := range r.otherCauses {
		advice = append(advice, "or else "+other)
	}
	for _, words := range slices.Sorted(maps.Keys(r.otherCausesIf)) {
		if strings.Contains(text, words) {
			advice = append(advice, "or else "+r.otherCausesIf[words])
		}
	}
	return advice
}

// roles sorts the failed processes by how they stand to the first cause.
type roles struct {
	// culprits logged the first cause.
	culprits []*Process
	// alsoFailed have a proven cause of their own, whose rule's id is the key.
	alsoFailed map[string][]*Process
	// followers probably failed because the culprits did.
	followers []*Process
}

func assignRoles(leads []lead) roles {
	first := leads[0]
	r := roles{alsoFailed: map[string][]*Process{}}
	for _, l := range leads {
		switch {
		case l.Rule == first.Rule && (l.Rule != ruleUnknown || l.weightInJob() == first.weightInJob()):
			r.culprits = append(r.culprits, l.narrowed())
		case l.Weight == isSure:
			r.alsoFailed[l.Rule] = append(r.alsoFailed[l.Rule], l.narrowed())
		case !slices.ContainsFunc(r.culprits, l.mayBe):
			r.followers = append(r.followers, l.Process)
		}
	}
	return r
}

// narrowed leaves, of a process with several GPUs, the ranks whose GPU logged the cause.
func (l lead) narrowed() *Process {
	p := *l.Process
	p.Ranks = nil
	for _, rank := range l.Ranks {
		if slices.ContainsFunc(p.Excerpt.Clues, func(c clue) bool { return c.Rule == l.Rule && c.Device == rank.Device }) {
			p.Ranks = append(p.Ranks, rank)
		}
	}
	if len(p.Ranks) == 0 {
		return l.Process
	}
	return &p
}

// mayBe reports whether the lead's process may be p again. A log can name one process by
// its pid in NCCL's lines, and only by its host or its rank in the program's.
func (l lead) mayBe(p *Process) bool {
	return len(l.Ranks) == 0 && l.Host == p.Host || l.Host == "" && len(p.Ranks) == 0
}

// ownFailure captures what ncclbench said of its own failure, which needs no explaining, and the rank that it names.
var ownFailure = regexp.MustCompile(`(?:ncclbench|# Test NCCL failure): (?:the job failed: )?((?:rank (\d+) )?.*)`)

// setHeadline writes the first line, and fills in Ranks. It comes after setCause.
func (e *Explanation) setHeadline(first lead, culprits []*Process) {
	if found := ownFailure.FindStringSubmatch(first.Text); found != nil && e.Kind == ruleOwnFailure {
		e.lines = []string{found[1]}
		if rank := found[2]; rank != "" {
			e.Ranks = []int{number(rank)}
		}
		return
	}
	headline := cmp.Or(who(culprits), "the job") + gpuOf(culprits) + " failed"
	if first.Phase != "" {
		headline += " during " + first.Phase
	}
	e.lines = []string{headline + ": " + e.Cause}
	if first.Rule == ruleHang && e.Kind != ruleHang {
		e.lines[0] += ", so a collective did not finish in time"
	}
	for _, p := range culprits {
		for _, rank := range p.Ranks {
			e.Ranks = append(e.Ranks, rank.Rank)
		}
	}
	slices.Sort(e.Ranks)
	e.Ranks = slices.Compact(e.Ranks)
}

// addEvidence adds a line of evidence, unless it is empty.
func (e *Explanation) addEvidence(line string) {
	if line != "" {
		e.lines = append(e.lines, line)
		e.Evidence = append(e.Evidence, line)
	}
}

// addAdvice adds the lines of a text as advice, unless it is empty.
func (e *Explanation) addAdvice(text string) {
	if text != "" {
		e.lines = append(e.lines, text)
		e.Advice = append(e.Advice, strings.Split(text, "\n")...)
	}
}

// addQuotes quotes the lead's message and error, and says where the message is.
func (e *Explanation) addQuotes(l lead) {
	switch {
	case l.Rule == ruleOwnFailure: // the headline has its words
	case l.Weight == isUnknownWarning:
		e.addEvidence("NCCL's first warning: " + l.Text)
	case l.Level != NotNCCL:
		e.addEvidence("NCCL said: " + l.Text)
	case l.Err == "":
		e.addEvidence("the log says: " + l.Text)
	}
	if l.Err != "" {
		e.addEvidence("the error was: " + quote(l.Err, 0))
	}
	if l.place != "" {
		e.addEvidence("see " + l.place)
	}
}

// addLaterWarning quotes a warning that a rule knows, where the first warning is one that no rule knows.
func (e *Explanation) addLaterWarning(first lead) {
	if first.Weight != isUnknownWarning || e.Refined {
		return
	}
	for _, c := range first.Excerpt.Clues {
		if c.Weight <= isLikely && c.Rule != ruleUnknown {
			cause := ruleByID(c.Rule).cause
			e.lines[0] += "; a later warning suggests that " + cause
			e.addEvidence("the later warning, which may only follow from it: " + c.Text)
			return
		}
	}
}

// addLogs says where the whole logs of the first few processes are.
func (e *Explanation) addLogs(processes []*Process) {
	const mostLogs = 3
	var logs []string
	for _, p := range processes {
		if p.Excerpt.Log != "" {
			logs = append(logs, p.Host+":"+p.Excerpt.Log)
		}
	}
	switch {
	case len(logs) == 1:
		e.addEvidence("full log: " + logs[0])
	case len(logs) > 1:
		e.addEvidence("full logs: " + units.Abridge(logs, mostLogs))
	}
}

// who names processes as well as they are known: "ranks 0-1 on node01",
// "rank 3", "a process on node02", or not at all.
func who(processes []*Process) string {
	const mostHosts = 16
	hostOf := map[int]string{}
	var ranksWithoutHost []int
	var hostsWithoutRank []string // once for each process
	for _, p := range processes {
		for _, r := range p.Ranks {
			if p.Host == "" {
				ranksWithoutHost = append(ranksWithoutHost, r.Rank)
			} else {
				hostOf[r.Rank] = p.Host
			}
		}
		if len(p.Ranks) == 0 && p.Host != "" {
			hostsWithoutRank = append(hostsWithoutRank, p.Host)
		}
	}
	var parts []string
	if len(hostOf) > 0 {
		parts = append(parts, units.RanksByHost(hostOf))
	}
	ranksWithoutHost = slices.DeleteFunc(ranksWithoutHost, func(rank int) bool { return hostOf[rank] != "" })
	if len(ranksWithoutHost) > 0 {
		parts = append(parts, units.RankList(ranksWithoutHost))
	}
	switch {
	case len(hostsWithoutRank) == 1:
		parts = append(parts, "a process on "+hostsWithoutRank[0])
	case len(hostsWithoutRank) > 1:
		slices.Sort(hostsWithoutRank)
		parts = append(parts, "processes on "+units.Abridge(slices.Compact(hostsWithoutRank), mostHosts))
	}
	return strings.Join(parts, "; ")
}

// gpuOf names the GPU when there is just one rank to speak of.
func gpuOf(processes []*Process) string {
	if len(processes) != 1 || len(processes[0].Ranks) != 1 || processes[0].Ranks[0].Device < 0 {
		return ""
	}
	return fmt.Sprintf(" (GPU %d)", processes[0].Ranks[0].Device)
}
