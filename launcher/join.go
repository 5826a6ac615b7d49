package launcher

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"ncclbench/launcher/internal/control"
	"ncclbench/launcher/internal/mpi"
	"ncclbench/launcher/internal/place"
	"ncclbench/results"
)

// listen opens a job's listening sockets. name is what members will dial, or
// empty if they will be given the addresses.
func listen(oneHost bool, name string, ports []int) (*control.Listener, error) {
	ips := []netip.Addr{control.Loopback}
	if !oneHost {
		var err error
		if ips, err = control.Reachable(name, os.Getenv("NCCL_SOCKET_IFNAME")); err != nil {
			return nil, err
		}
	}
	return control.Listen(ips, ports)
}

var anyPort = []int{0}

// runAddressed joins a job whose coordinator's host and port are known to all.
func (s *session) runAddressed() (int, error) {
	p := s.place
	s.job.key = control.DeriveKey([]byte(os.Getenv("NCCLBENCH_TOKEN")), p.Identity)
	if p.OneHost() {
		p.Host = control.Loopback.String()
	}
	if p.Index != 0 {
		target := control.Target{Key: s.job.key}
		for _, port := range p.Ports {
			target.Addresses = append(target.Addresses, net.JoinHostPort(p.Host, strconv.Itoa(port)))
		}
		return s.dial(target)
	}
	listener, err := listen(p.OneHost(), p.Host, p.Ports)
	if err != nil {
		return s.endAlone(s.ownFailure(Error, exitEnvironment, s.cannotListen(err)), true)
	}
	return s.lead(listener)
}

func (s *session) cannotListen(err error) string {
	text := fmt.Sprintf("%s on %s cannot listen for the other processes: %v", s.job.ranks.leader(), s.job.Host, err)
	if len(s.place.Ports) > 0 && !strings.Contains(text, "\n") {
		text += "\nchoose another port, and check that only one process is number 0"
	}
	return text
}

func (s *session) lead(listener *control.Listener) (int, error) {
	if err := checkOpenFiles(s.job.Size, 1); err != nil {
		return s.coordinate(listener, &cause{Kind: Error, Text: err.Error(), Code: exitEnvironment})
	}
	return s.coordinate(listener, nil)
}

// checkOpenFiles fails if this process could not keep some files open for each
// process of a job.
func checkOpenFiles(size, each int) error {
	// Enough for standard files, the Go runtime and joining. NCCL's needs are not counted.
	const spare = 24
	need := size*each + spare
	var limit syscall.Rlimit
	// Go has already raised the soft limit as far as it can go.
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err == nil && limit.Cur < uint64(need) {
		return fmt.Errorf("coordinating %d processes takes %d open files, but the limit is %d\nraise the hard limit, leaving room for NCCL: ulimit -n %d, or --ulimit nofile=%[4]d in Docker",
			size, need, limit.Max, 2*need+4096)
	}
	return nil
}

// speaksForHost reports whether this process reports a failure to reach process 0.
// Such processes cannot reach each other either, and any one of them may be
// absent, so one on each host does.
func (s *session) speaksForHost() bool { return s.place.LocalIndex == 0 || s.job.Index == 1 }

func (s *session) dial(target control.Target) (int, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var conn *control.Conn
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		conn, err = control.Dial(ctx, target)
	}()
	c := s.await(done)
	cancel()
	<-done
	if c == nil && err == nil {
		return s.follow(conn)
	}
	if err == nil {
		conn.Close()
		err = ctx.Err()
	}
	leader := s.job.ranks.leader()
	if c != nil && c.Kind == Signal {
		f := s.ownFailure(Signal, 128+int(c.Signal), fmt.Sprintf("stopped by %s while %s was looking for %s\n%v", signalName(c.Signal), s.who(), leader, err))
		return s.endAlone(f, s.speaksForHost())
	}
	text := s.who() + " could not join " + leader
	if c != nil {
		text = fmt.Sprintf("%s is missing: %s could not reach it within %s", leader, s.who(), seconds(c.Limit))
	} else if exit := s.awaitLeaderDeath(); exit != nil {
		text = fmt.Sprintf("%s on %s %s before the job had formed", leader, exit.Host, exit)
	}
	text += fmt.Sprintf("\n%v\ncheck that %s is running, and that no firewall is in the way; -T allows more time", err, leader)
	return s.endAlone(s.ownFailure(Missing, exitLost, text), s.speaksForHost())
}

// await waits for a step of joining, and returns a cause if the deadline or a
// signal comes first.
func (s *session) await(done <-chan struct{}) *cause {
	clock := newClock(s.job.limits)
	defer clock.Stop()
	limit := s.job.limits.phase(joining)
	for waited := time.Duration(0); !passed(waited, limit); {
		select {
		case <-done:
			return nil
		case sig := <-s.signals:
			return s.signalled(sig)
		case <-clock.C:
			waited += clock.advance()
		}
	}
	return &cause{Kind: Missing, Limit: limit}
}

// runMPI joins a job by a ticket that process 0 sends through MPI.
func (s *session) runMPI() (int, error) {
	p := s.place
	families := map[string]mpi.Family{place.OpenMPI: mpi.OpenMPI, place.MPICH: mpi.MPICH}
	var listener *control.Listener
	var world mpi.World
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		world, err = mpi.Broadcast(mpi.Search{Family: families[p.Launcher], Path: s.opts.MPILib}, p.Size, func(size int) []byte {
			t := ticket{Key: s.job.key}
			var err error
			if listener, err = listen(size == 1 || size == p.LocalSize, "", anyPort); err != nil {
				t.Error = s.cannotListen(err)
			} else {
				// More would not fit in the message, and are unlikely to lead anywhere new.
				const most = 128
				t.Addresses = listener.Addresses()
				t.Addresses = t.Addresses[:min(len(t.Addresses), most)]
			}
			return frame(kindTicket, t).Body
		})
	}()
	if c := s.await(done); c != nil {
		// Even the reporter lingers: to a process whose deadline comes a moment
		// later, one that has exited would seem to be missing.
		lingered := time.After(lingerTime)
		defer func() { <-lingered }()
		return s.endAlone(s.stuckInMPI(*c))
	}
	var t ticket
	if err == nil {
		err = json.Unmarshal(world.Message, &t)
	}
	if err != nil {
		return s.endAlone(s.ownFailure(Error, exitEnvironment, fmt.Sprintf("%s could not join: %v", s.who(), err)), p.LocalIndex == 0)
	}
	p.Index, p.Size = world.Index, world.Size
	s.setPlace(p)
	s.job.key = t.Key
	switch {
	case t.Error != "":
		return s.endAlone(s.ownFailure(Error, exitEnvironment, t.Error), p.Index == 0)
	case p.Index == 0:
		return s.lead(listener)
	}
	return s.dial(t.target())
}

// stuckInMPI explains a wait inside MPI from what can be seen on this host, and
// says whether this process is the host's first to have arrived, which reports.
func (s *session) stuckInMPI(c cause) (Failure, bool) {
	peers := mpi.LocalPeers()
	report := s.place.LocalIndex == 0
	var absent []int
	if len(peers) > 0 {
		indexes := slices.Sorted(maps.Keys(peers))
		if s.place.OneHost() {
			// Those that have exited can be named too.
			indexes = numbering{perProcess: s.job.Size}.of(0)
		}
		report = true
		for _, index := range indexes {
			if !peers[index] {
				absent = append(absent, s.job.ranks.of(index)...)
			} else if index < s.job.Index {
				report = false
			}
		}
	}
	text, code := "MPI did not start within "+seconds(c.Limit), exitLost
	if c.Kind == Signal {
		text, code = fmt.Sprintf("stopped by %s while MPI was starting", signalName(c.Signal)), 128+int(c.Signal)
	}
	switch gone := s.place.LocalSize - len(peers); {
	case len(absent) > 0:
		text = fmt.Sprintf("%s on %s did not join: %s\nevery process that mpirun starts must run ncclbench", results.RankList(absent), s.job.Host, text)
	case len(peers) > 0 && gone > 0:
		text += fmt.Sprintf("\n%d of the %d processes on %s have exited", gone, s.place.LocalSize, s.job.Host)
	case c.Kind == Missing:
		text += fmt.Sprintf("\nno process is seen to be missing on %s: look at the other hosts, and at MPI's own choice of network; -T allows more time", s.job.Host)
		// Let a host that can name the missing speak before mpirun ends the job.
		time.Sleep(lingerTime / 2)
	}
	return s.ownFailure(c.Kind, code, text), report
}

func (s *session) who() string {
	return results.RankList(s.job.Ranks()) + " on " + s.job.Host
}

// ownFailure is a failure of which this process knows only its own side.
func (s *session) ownFailure(kind Kind, code int, text string) Failure {
	headline, _, _ := strings.Cut(text, "\n")
	self := account{state: s.state(), status: Waiting}.process(s.job.Index, s.job.ranks)
	return Failure{Kind: kind, Code: code, Cause: s.job.Index, Headline: headline, Text: text, Processes: []Process{self}}
}
