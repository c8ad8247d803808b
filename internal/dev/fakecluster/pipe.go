package fakecluster

import (
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// writesInFlight is how far a writer may be ahead of its reader.
const writesInFlight = 64

// newConnection returns the two ends of a connection in memory. It is buffered, as TCP is:
// over a net.Pipe, two TLS peers that write at once would wait for each other.
func newConnection() (client, server net.Conn) {
	mutex := &sync.Mutex{}
	a := &pipeEnd{mutex: mutex, changed: sync.NewCond(mutex)}
	b := &pipeEnd{mutex: mutex, changed: sync.NewCond(mutex), peer: a}
	a.peer = b
	return a, b
}

// A pipeEnd needs no goroutine of its own, since a command opens hundreds of connections.
type pipeEnd struct {
	peer    *pipeEnd
	mutex   *sync.Mutex // of both ends
	changed *sync.Cond  // wakes this end's Read and Write

	unread                      [][]byte // the peer's writes
	closed                      bool
	readDeadline, writeDeadline time.Time
}

// hasEnded reports whether the peer has left, and all that it wrote has been read.
func (e *pipeEnd) hasEnded() bool { return e.peer.closed && len(e.unread) == 0 }

func (e *pipeEnd) Read(into []byte) (int, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for {
		switch {
		case e.closed:
			return 0, io.ErrClosedPipe
		case e.hasEnded():
			return 0, io.EOF
		case hasPassed(e.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case len(e.unread) > 0:
			return e.take(into), nil
		}
		e.awaitChange(e.readDeadline)
	}
}

func (e *pipeEnd) take(into []byte) int {
	if len(e.unread) == writesInFlight {
		e.peer.changed.Broadcast()
	}
	count := copy(into, e.unread[0])
	e.unread[0] = e.unread[0][count:]
	if len(e.unread[0]) == 0 {
		e.unread = slices.Delete(e.unread, 0, 1)
	}
	return count
}

func (e *pipeEnd) Write(data []byte) (int, error) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	for {
		switch {
		case e.closed, e.hasEnded():
			return 0, io.ErrClosedPipe
		case hasPassed(e.writeDeadline):
			return 0, os.ErrDeadlineExceeded
		case e.peer.closed, len(data) == 0:
			return len(data), nil // what follows the reader's leaving is lost
		case len(e.peer.unread) < writesInFlight:
			e.peer.unread = append(e.peer.unread, slices.Clone(data))
			e.peer.changed.Broadcast()
			return len(data), nil
		}
		e.awaitChange(e.writeDeadline)
	}
}

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

// awaitChange returns at the deadline at the latest. The caller holds the mutex.
func (e *pipeEnd) awaitChange(deadline time.Time) {
	if !deadline.IsZero() {
		timer := time.AfterFunc(time.Until(deadline), func() { e.change(func() {}) })
		defer timer.Stop()
	}
	e.changed.Wait()
}

// change runs do under the mutex, and has each call that waits on this end look again.
func (e *pipeEnd) change(do func()) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	do()
	e.changed.Broadcast()
}

func (e *pipeEnd) Close() error {
	e.change(func() {
		e.closed, e.unread = true, nil
		e.peer.changed.Broadcast()
	})
	return nil
}

func (e *pipeEnd) SetDeadline(t time.Time) error {
	e.change(func() { e.readDeadline, e.writeDeadline = t, t })
	return nil
}

func (e *pipeEnd) SetReadDeadline(t time.Time) error {
	e.change(func() { e.readDeadline = t })
	return nil
}

func (e *pipeEnd) SetWriteDeadline(t time.Time) error {
	e.change(func() { e.writeDeadline = t })
	return nil
}

func (*pipeEnd) LocalAddr() net.Addr  { return tcpAddress("pipe") }
func (*pipeEnd) RemoteAddr() net.Addr { return tcpAddress("pipe") }

// splice copies both ways until either side ends, and then closes both.
func splice(a, b io.ReadWriteCloser) {
	pump := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		_, _ = a.Close(), b.Close()
	}
	go pump(a, b)
	pump(b, a)
}
