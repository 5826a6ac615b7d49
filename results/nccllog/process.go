package nccllog

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/units"
)

// A processKey is as much as a line tells of the process that wrote it. The zero key gathers all the lines that
// tell nothing. One real process may have several keys.
type processKey struct {
	host string
	pid  int
	// rank is for PyTorch's lines, which give nothing else.
	rank    int
	hasRank bool
	// version is for NCCL's version line, which at the WARN level has no prefix.
	version string
}

// A loggedProcess is one process, as far as a Log shows it.
type loggedProcess struct {
	Process
	choices Choices
	// commSizes has, for each of Ranks, the size of the communicator that gave its number.
	commSizes []int
	setUp     setUpState
	// logsInfo says that it has written a line at the INFO level.
	logsInfo bool
	// quotesNCCLNext says that its next line is NCCL's last warning, as PyTorch quotes it.
	quotesNCCLNext bool
	// failedIn is the last file in which the process timed out, crashed or had an error from NCCL.
	failedIn string
}

// process returns the process of a key, which it adds if it is new.
func (l *Log) process(key processKey) *loggedProcess {
	const mostProcesses = 1 << 18
	fullName := key.host
	key.host = units.ShortHost(fullName)
	if p := l.byKey[key]; p != nil {
		return p
	}
	if len(l.processes) >= mostProcesses && key != (processKey{}) {
		return l.process(processKey{})
	}
	// The key must not keep alive the line that it is a part of.
	key.host = strings.Clone(key.host)
	key.version = strings.Clone(key.version)
	p := &loggedProcess{Process: Process{Host: strings.Clone(fullName)}, choices: Choices{Host: key.host}}
	if key.hasRank {
		p.addRank(key.rank, noDevice, 0)
	}
	if l.byKey == nil {
		l.byKey = map[processKey]*loggedProcess{}
	}
	l.byKey[key] = p
	l.processes = append(l.processes, p)
	l.rememberHost(key.host)
	return p
}

func (l *Log) rememberHost(host string) {
	const mostHosts = 256
	count := len(l.recentHosts)
	if host == "" || count > 0 && l.recentHosts[count-1] == host {
		return
	}
	l.recentHosts = append(l.recentHosts[max(0, count+1-mostHosts):], host)
}

// hostOf returns the host of a message. If the end of another message ran into the name, the hosts that were seen
// lately tell where the name begins.
func (l *Log) hostOf(m message) string {
	if !m.midLine || l.byKey[processKey{host: m.host, pid: m.pid}] != nil {
		return m.host
	}
	longest := ""
	for _, host := range l.recentHosts {
		if len(host) > len(longest) && strings.HasSuffix(m.host, host) {
			longest = host
		}
	}
	return cmp.Or(longest, strings.TrimLeft(m.host, "-"))
}

// communicator captures a rank, the number of ranks and a GPU from NCCL's lines on a communicator.
var communicator = regexp.MustCompile(` rank (\d+) nranks (\d+) cudaDev (\d+)`)

// note takes in the facts that one of NCCL's messages gives.
func (p *loggedProcess) note(m message) {
	p.Excerpt.note(m)
	p.choices.note(m)
	p.logsInfo = p.logsInfo || m.level == Info
	if !strings.Contains(m.text, " cudaDev ") {
		return
	}
	if found := communicator.FindStringSubmatch(m.text); found != nil {
		rank, size := number(found[1]), number(found[2])
		device := number(found[3])
		p.addRank(rank, device, size)
	}
}

// addRank keeps a GPU's rank in the first of its largest communicators: the others number their ranks anew.
func (p *loggedProcess) addRank(rank, device, commSize int) {
	const mostRanks = 64
	i := slices.IndexFunc(p.Ranks, func(r results.Rank) bool { return r.Device == device })
	switch {
	case i < 0 && len(p.Ranks) < mostRanks:
		p.Ranks = append(p.Ranks, results.Rank{Rank: rank, Device: device})
		p.commSizes = append(p.commSizes, commSize)
	case i >= 0 && commSize > p.commSizes[i]:
		p.Ranks[i].Rank = rank
		p.commSizes[i] = commSize
	}
}

// joinRankToProcess is given the processes that first appeared in one file. If NCCL's lines name just one process
// there, and PyTorch's just one rank, then that process may have that rank.
func joinRankToProcess(ofFile []*loggedProcess) {
	var byHost, byRank []*loggedProcess
	for _, p := range ofFile {
		if p.Host != "" {
			byHost = append(byHost, p)
		} else if len(p.Ranks) > 0 {
			byRank = append(byRank, p)
		}
	}
	if len(byHost) == 1 && len(byRank) == 1 && len(byHost[0].Ranks) == 0 && areOneProcess(byHost[0], byRank[0]) {
		byHost[0].addRank(byRank[0].Ranks[0].Rank, noDevice, 0)
	}
}

// areOneProcess reports whether a file's only host and only rank are known to be one process. At the INFO level every
// process speaks, so the file is that of one. At the WARN level one host may warn while another's rank raises, unless
// the rank quotes the very warning.
func areOneProcess(byHost, byRank *loggedProcess) bool {
	return byHost.logsInfo || slices.ContainsFunc(byRank.Excerpt.Clues, func(quoted clue) bool {
		isSame := func(own clue) bool { return strings.TrimSpace(own.Text) == strings.TrimSpace(quoted.Text) }
		return quoted.Level == Warn && slices.ContainsFunc(byHost.Excerpt.Clues, isSame)
	})
}

// joinedProcesses lists the job's processes. The clues in PyTorch's lines, which give only a rank, go to the process
// that NCCL's lines give that rank, if there is just one. A communicator that is too small for PyTorch's ranks is
// not the whole job's, and numbers its ranks anew.
func (l *Log) joinedProcesses() (processes []Process) {
	highest := 0 // of PyTorch's ranks
	for _, p := range l.processes {
		if p.Host == "" && len(p.Ranks) > 0 {
			highest = max(highest, p.Ranks[0].Rank)
		}
	}
	claimants := map[int][]int{} // for each rank, indexes of processes
	for _, p := range l.processes {
		if p.Host == "" {
			continue
		}
		for i, r := range p.Ranks {
			if size := p.commSizes[i]; size == 0 || size > highest {
				claimants[r.Rank] = append(claimants[r.Rank], len(processes))
			}
		}
		processes = append(processes, p.Process)
	}
	for _, p := range l.processes {
		switch {
		case p.Host != "":
		case len(p.Ranks) > 0 && len(claimants[p.Ranks[0].Rank]) == 1:
			excerpt := &processes[claimants[p.Ranks[0].Rank][0]].Excerpt
			excerpt.Clues = slices.Concat(excerpt.Clues, p.Excerpt.Clues)
		default:
			processes = append(processes, p.Process)
		}
	}
	return processes
}
