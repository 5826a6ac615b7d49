package launcher

import (
	"errors"
	"io"
	"syscall"
	"time"
)

// deathNoticeTime is how long a parent gets to say how a lost process ended.
const deathNoticeTime = 500 * time.Millisecond

// fail ends the job from process 0, and returns the exit code. Members are
// dismissed only after the report, because mpirun kills all when one exits.
func (h *hub) fail(c cause) int {
	own := h.gather(c)
	accounts := make([]account, h.job.Size)
	accounts[0] = account{state: own}
	for i, p := range h.peers[1:] {
		accounts[i+1] = p.account()
	}
	f := diagnose(c, accounts, h.job.ranks, 0)
	if h.superseded != nil {
		f = h.superseded.failure()
	}
	h.announce(f, h.superseded == nil)
	aborted := make(chan struct{})
	go func() {
		defer close(aborted)
		h.abort()
	}()
	h.dismiss(f.verdict())
	<-aborted
	h.wakePeers()
	return f.Code
}

// gather asks every process for its state, and returns this one's.
func (h *hub) gather(c cause) state {
	query := frame(kindQuery, c)
	h.broadcast(query)
	own := make(chan state, 1)
	go func() { own <- h.finalState(c) }()
	limit := time.After(gatherLimit + time.Duration(h.job.Size)*time.Millisecond/4)
	var notice <-chan time.Time
	if h.parent != nil {
		notice = time.After(deathNoticeTime)
	}
	// Peers before next need no more waiting for, which keeps this linear.
	for next := 1; next < len(h.peers); {
		p := h.peers[next]
		if p == nil || p.last != nil || h.isSilent(p) || p.gone != nil && (p.exit != nil || notice == nil) {
			next++
			continue
		}
		select {
		case e := <-h.events:
			if e.err != nil || e.frame.Kind != kindHello {
				h.handle(e)
			} else if h.admit(e.from) == nil {
				e.from.conn.Send(query)
				next = 1
			}
		case d := <-h.deaths:
			h.noteDeath(d)
		case <-notice:
			notice = nil
		case <-limit:
			next = len(h.peers)
		}
	}
	return <-own
}

// isSilent allows a heartbeat's leeway: the processes of a host that is cut off
// do not all reach the limit on the same tick.
func (h *hub) isSilent(p *peer) bool {
	limits := h.job.limits
	return p.gone == nil && passed(p.quiet+limits.beat(), limits.silence()) && !p.heard.Load()
}

func (p *peer) account() account {
	switch {
	case p == nil:
		return account{status: Absent}
	case p.last != nil:
		return account{state: *p.last}
	}
	a := account{state: state{Host: p.Host, Pid: p.Pid}, status: Silent}
	if p.gone != nil {
		a.status, a.fate = Dead, fate(p.gone, p.exit)
	}
	return a
}

// fate says what became of a process whose connection ended with err.
func fate(err error, exit *Exit) string {
	switch {
	case exit != nil:
		return exit.String()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return "died"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return "was lost (" + err.Error() + ")"
}

// dismiss sends the verdict and waits a little for members to hang up: closing
// first could reset a connection with the verdict still on its way. Processes
// that are only now joining get it too, instead of waiting out their deadline.
func (h *hub) dismiss(v verdict) {
	end := frame(kindEnd, v)
	h.broadcast(end)
	for _, conn := range h.rejected {
		conn.Send(end)
	}
	awaited := map[int]bool{}
	for i, p := range h.peers[1:] {
		// A parent stops latecomers itself.
		late := p == nil && v.Kind != Missing && h.parent == nil
		if late || p != nil && p.gone == nil && (v.Kind == "" || p.last != nil) {
			awaited[i+1] = true
		}
	}
	limit := time.After(lingerTime)
	for len(awaited) > 0 {
		select {
		case e := <-h.events:
			if e.err != nil {
				delete(awaited, e.from.Index)
			} else if e.frame.Kind == kindHello {
				e.from.conn.Send(end)
			}
		case <-limit:
			return
		}
	}
}
