package simulator

import (
	"context"
	"fmt"
	"hash/crc32"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"weak"

	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/live"
)

// A mishap is what happens to a command between two of its requests.
type mishap struct {
	kind mishapKind
	// It comes once the command has made this many changes, and then this many requests.
	afterChanges, afterRequests int
	// meanwhile runs beside the command.
	meanwhile []event
	// lost names files that a kill has kept the command from writing.
	lost []string
}

type mishapKind string

const (
	interrupted mishapKind = "is interrupted"
	killed      mishapKind = "is killed"
	asleep      mishapKind = "falls asleep"
	accompanied mishapKind = "gets company"
)

func (m mishap) String() string {
	switch {
	case m.lost != nil:
		return "  # is killed before it writes " + strings.Join(m.lost, " and ")
	case m.kind == "":
		return ""
	}
	return fmt.Sprintf("  # %s after %d changes and %d more requests", m.kind, m.afterChanges, m.afterRequests)
}

// A link is the network between one command and the cluster.
type link struct {
	w         *world
	c         *command
	mishap    mishap
	interrupt context.CancelFunc
	company   sync.WaitGroup

	mutex             sync.Mutex
	changes, requests int
	// idleness is the work that the command has done since it last printed or changed anything.
	idleness int
	conns    []net.Conn
	cut      bool
	// awake is nil unless the laptop sleeps.
	awake chan struct{}
}

// An operator presses Ctrl-C after this much idleness. A request counts once, and a connection more.
const (
	patience       = 4000
	connectionCost = 4
)

func newLink(w *world, c *command, m mishap, interrupt context.CancelFunc) *link {
	return &link{w: w, c: c, mishap: m, interrupt: interrupt}
}

func (l *link) network() live.Network {
	// client-go keeps each dialer in a global cache, which must not keep a whole world in memory.
	handle := weak.Make(l)
	network := fakecluster.NetworkOver(func(_ context.Context, network, address string) (net.Conn, error) {
		if l := handle.Value(); l != nil {
			return l.dial(network, address)
		}
		return nil, errLinkDown
	})
	openWebSockets := network.WrapTransport
	network.WrapTransport = func(next http.RoundTripper) http.RoundTripper { return linkTransport{l, openWebSockets(next)} }
	return network
}

// travel takes a time that differs by destination, so that the virtual clock decides most races the same way in each run.
func travel(destination string) {
	time.Sleep(5*time.Millisecond + time.Duration(crc32.ChecksumIEEE([]byte(destination))%1_000_000))
}

var errLinkDown = os.NewSyscallError("write", syscall.ENETDOWN)

func (l *link) dial(network, address string) (net.Conn, error) {
	travel(address)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.cut || l.awake != nil {
		return nil, errLinkDown
	}
	l.spend(connectionCost)
	conn, err := l.w.fake.DialFrom(l.c.id, network, address)
	if err == nil {
		l.conns = append(l.conns, conn)
	}
	return conn, err
}

func (l *link) spend(work int) {
	if l.idleness += work; l.idleness > patience {
		l.interrupt()
	}
}

func (l *link) sawProgress() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.idleness = 0
}

type linkTransport struct {
	*link
	next http.RoundTripper
}

// RoundTrip holds a sleeping laptop's goroutines, whatever their contexts say. What they were about to send is lost.
func (t linkTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	travel(request.URL.Host + request.Method)
	if t.isDown() {
		return nil, errLinkDown
	}
	response, err := t.next.RoundTrip(request)
	if t.isMishapDue() {
		time.Sleep(time.Microsecond) // until the command's other goroutines wait, so that none is writing a file
		t.w.locked(t.strike)
		t.isDown()
	}
	return response, err
}

// isDown returns once the laptop is awake.
func (l *link) isDown() bool {
	l.mutex.Lock()
	cut, awake := l.cut, l.awake
	l.mutex.Unlock()
	if awake != nil {
		<-awake
	}
	return cut || awake != nil
}

func (l *link) isMishapDue() bool {
	changes := l.w.changesOf(l.c)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.spend(1); changes > l.changes {
		l.changes, l.idleness = changes, 0
	}
	if l.mishap.kind == "" || l.changes < l.mishap.afterChanges {
		return false
	}
	l.requests++
	return l.requests == l.mishap.afterRequests+1
}

// A Lease lapses during this.
const nap = 15 * time.Second

func (l *link) strike() {
	w, c := l.w, l.c
	w.note("  %s %s", c.operator.name, l.mishap.kind)
	switch l.mishap.kind {
	case interrupted:
		l.interrupt()
	case killed:
		c.killed = w.read(c.operator, lockFile, stateDir, outDir)
		l.disconnect()
		l.interrupt()
	case asleep:
		awake := make(chan struct{})
		l.setAwake(awake)
		l.beside(func() {
			w.sleep(nap)
			w.perform(l.mishap.meanwhile...)
			w.note("  %s wakes", c.operator.name)
			l.setAwake(nil)
			close(awake)
		})
	case accompanied:
		l.beside(func() { w.perform(l.mishap.meanwhile...) })
	}
}

func (l *link) setAwake(awake chan struct{}) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.awake = awake
}

func (l *link) beside(do func()) { l.company.Go(func() { l.w.locked(do) }) }

func (l *link) disconnect() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.cut = true
	for _, conn := range l.conns {
		_ = conn.Close() // most are closed already
	}
	l.conns = nil
}
