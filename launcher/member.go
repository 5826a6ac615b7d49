package launcher

import (
	"sync/atomic"
	"time"

	"ncclbench/launcher/internal/control"
)

// A member is the end of the control channel in a process other than 0.
type member struct {
	*session
	conn    *control.Conn
	replies chan []byte
	events  chan event
	closed  chan struct{}
	heard   atomic.Bool // since the last tick

	welcomed bool
	reports  bool  // if process 0 is lost
	leader   hello // process 0's
	exit     *Exit // how process 0 ended, if a parent told
	quiet    time.Duration
	raised   *cause
	// patience, once the job is failing, replaces the silence limit: process 0
	// sends no heartbeats then, and the ending must be bounded even with -T 0.
	patience time.Duration
}

// follow runs the job as a member, over a connection to process 0.
func (s *session) follow(conn *control.Conn) (int, error) {
	m := &member{session: s, conn: conn, replies: make(chan []byte, 1),
		events: make(chan event), closed: make(chan struct{}), reports: s.speaksForHost()}
	s.job.member = m
	defer close(m.closed)
	defer conn.Close()
	conn.Send(frame(kindHello, s.hello()))
	go m.read()

	clock := newClock(s.job.limits)
	defer clock.Stop()
	returned := s.returned
	for {
		select {
		case e := <-m.events:
			v, err := m.handle(e)
			if err != nil {
				return m.orphaned(err)
			} else if v != nil {
				return m.end(*v)
			}
		case d := <-s.deaths:
			if d.Index == 0 {
				m.exit = &d.Exit
			}
		case sig := <-s.signals:
			m.raise(s.signalled(sig))
		case <-returned:
			returned = nil
			if now := s.state(); now.failsJob() {
				m.raise(&cause{Kind: Error, Index: s.job.Index})
			} else {
				conn.Send(frame(kindDone, now))
			}
		case <-clock.C:
			if clock.beatDue(s.job.position().Round) {
				conn.Send(control.Frame{Kind: kindBeat})
			}
			if !m.tick(clock.advance()) {
				return m.orphaned(nil)
			}
		}
	}
}

// tick reports whether process 0 is still worth waiting for.
func (m *member) tick(dt time.Duration) bool {
	if m.quiet += dt; m.heard.Swap(false) {
		m.quiet = 0
	}
	m.raise(m.overdue(dt))
	if m.patience > 0 {
		return m.quiet < m.patience
	}
	return !passed(m.quiet, m.job.limits.silence())
}

// raise tells process 0 of the first sign of failure, if c is one.
func (m *member) raise(c *cause) {
	if c == nil || m.patience > 0 {
		return
	}
	m.raised, m.patience = c, m.quiet+2*gatherLimit
	if silence := m.job.limits.silence(); silence > 0 {
		m.patience = min(m.patience, silence+m.job.limits.beat())
	}
	m.conn.Send(frame(kindTrouble, c))
}

func (m *member) read() {
	for {
		f, err := m.conn.Receive()
		m.heard.Store(true)
		if err == nil && f.Kind == kindBeat {
			continue
		}
		if err == nil && f.Kind == kindReply {
			select {
			case m.replies <- f.Body:
				continue
			default:
				err = errProtocol
			}
		}
		select {
		case m.events <- event{frame: f, err: err}:
		case <-m.closed:
			return
		}
		if err != nil {
			return
		}
	}
}

// handle returns the verdict if e is one, and an error if process 0 is lost.
func (m *member) handle(e event) (*verdict, error) {
	if e.err != nil {
		return nil, e.err
	}
	var err error
	switch e.frame.Kind {
	case kindHello:
		m.leader, err = decode[hello](e.frame)
	case kindWelcome:
		var w welcome
		if w, err = decode[welcome](e.frame); err == nil && !m.welcomed {
			m.welcomed, m.reports = true, w.Standby == m.job.Index
			m.start(w)
		}
	case kindQuery:
		var c cause
		c, err = decode[cause](e.frame)
		m.patience = endingLimit
		go func() { m.conn.Send(frame(kindState, m.finalState(c))) }()
	case kindEnd:
		v, err := decode[verdict](e.frame)
		return &v, err
	default:
		err = errProtocol
	}
	return nil, err
}

func (m *member) end(v verdict) (int, error) {
	m.conn.Close()
	if v.Kind != "" {
		m.announce(v.failure(), false)
		m.abort()
		m.wakePeers()
		m.yield()
		return v.Code, nil
	}
	m.tellParent(v)
	select {
	case <-m.returned:
		if v.Code != 0 && m.state().Error == "" {
			m.yield()
		}
		return v.Code, m.err
	default:
		return m.orphaned(errProtocol)
	}
}

// yield lets process 0 exit first. It may still write after Run has returned, and
// a launcher may kill it as soon as another process exits with an error.
func (m *member) yield() {
	if m.underLauncher() {
		time.Sleep(lingerTime / 4)
	}
}

// orphaned ends this process after the loss of process 0: its connection ended
// with err, or, if that is nil, it fell silent.
func (m *member) orphaned(err error) (int, error) {
	leader := account{state: state{Host: m.leader.Host, Pid: m.leader.Pid}, status: Silent}
	if err != nil {
		if m.exit == nil && m.reports {
			m.exit = m.awaitLeaderDeath()
		}
		leader.status, leader.fate = Dead, fate(err, m.exit)
	}
	c := cause{Kind: Lost}
	if m.raised != nil {
		c = *m.raised
	}
	accounts := make([]account, m.job.Index+1)
	for i := range accounts {
		accounts[i].unknown = true
	}
	accounts[0], accounts[m.job.Index] = leader, account{state: m.finalState(cause{Kind: Lost})}
	f := diagnose(c, accounts, m.job.ranks, m.job.Index)
	// If process 0 was only suspended, it must not wake to blame everyone else.
	v := f.verdict()
	v.Reported = m.reports
	m.conn.Send(frame(kindEnd, v))
	return m.endAlone(f, m.reports)
}

// awaitLeaderDeath returns how process 0 ended, if a parent says so in time.
func (s *session) awaitLeaderDeath() *Exit {
	limit := time.After(deathNoticeTime)
	for s.parent != nil {
		select {
		case d := <-s.deaths:
			if d.Index == 0 {
				return &d.Exit
			}
		case <-limit:
			return nil
		}
	}
	return nil
}
