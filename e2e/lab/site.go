package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

// A Site is one network with no uplink, and its name server, mirror and proxy, all at host 1.
type Site struct {
	// Dir is the operator's folder, with cluster.yaml in it.
	Dir    string
	Mirror *Mirror

	favoured bool
	cloud    *cloud // nil unless it has a metadata service
	number   int
	ipv6     bool // whether Address is
	names    sync.Map
}

var sites atomic.Int32

// NewSite makes a site whose machines have addresses of both families, and go by the IPv4 one.
func NewSite(t testing.TB) *Site { return newSite(t, false) }

// NewIPv6Site makes a site whose machines have IPv6 addresses only.
func NewIPv6Site(t testing.TB) *Site { return newSite(t, true) }

func newSite(t testing.TB, ipv6 bool) *Site {
	s := &Site{number: int(sites.Add(1)), ipv6: ipv6}
	s.Dir = workPath("site" + strconv.Itoa(s.number))
	require.NoError(t, os.MkdirAll(s.Dir, 0o755))
	Run(t, "ip", "link", "add", s.bridge(), "address", s.mac(1), "up", "type", "bridge")
	Run(t, "ip", "address", "add", s.IPv4(1)+"/24", "dev", s.bridge())
	Run(t, "ip", "address", "add", s.IPv6(1)+"/64", "dev", s.bridge(), "nodad")
	s.serveDNS(t)
	s.Mirror = newMirror(t, s)
	return s
}

func (s *Site) bridge() string { return "site" + strconv.Itoa(s.number) }

// mac stays the same across boots, as peers remember it.
func (s *Site) mac(host int) string { return fmt.Sprintf("02:00:00:00:%02x:%02x", s.number, host) }

// IPv4 is a host's address of that family.
func (s *Site) IPv4(host int) string { return fmt.Sprintf("10.77.%d.%d", s.number, host) }

// IPv6 is a host's address of that family.
func (s *Site) IPv6(host int) string { return fmt.Sprintf("fd77:%d::%d", s.number, host) }

// Address is the one that a host goes by.
func (s *Site) Address(host int) string {
	if s.ipv6 {
		return s.IPv6(host)
	}
	return s.IPv4(host)
}

// plug gives a process's network namespace an eth0. Its default route is a dead end.
func (s *Site) plug(t testing.TB, port string, host, pid int) {
	Run(t, "ip", "link", "add", port, "up", "master", s.bridge(), "type", "veth", "peer", "name", "eth0", "address", s.mac(host), "netns", strconv.Itoa(pid))
	commands := fmt.Sprintf("link set lo up\nlink set eth0 up\naddress add %s/64 dev eth0 nodad\nroute add default via %s\n", s.IPv6(host), s.IPv6(1))
	if !s.ipv6 {
		commands += fmt.Sprintf("address add %s/24 dev eth0\nroute add default via %s\n", s.IPv4(host), s.IPv4(1))
	}
	_, err := TryWithInput(commands, "nsenter", "--net", "--target", strconv.Itoa(pid), "ip", "-batch", "-")
	require.NoError(t, err)
}

// BlockOperator keeps the operator from a port of some hosts, until the returned function is called.
func (s *Site) BlockOperator(t testing.TB, port string, hosts ...int) (unblock func()) {
	rule := func(verb string) {
		for _, host := range hosts {
			Run(t, "ip", "rule", verb, "iif", "lo", "to", s.IPv4(host), "ipproto", "tcp", "dport", port, "prohibit")
		}
	}
	rule("add")
	return func() { rule("delete") }
}

// Name gives a host a DNS name, or moves the name to it, and returns the full name.
func (s *Site) Name(t testing.TB, label string, host int) string {
	name := fmt.Sprintf("%s.site%d.test", label, s.number)
	s.names.Store(name+".", net.ParseIP(s.Address(host)))
	require.NoError(t, tellOperator(name, s.Address(host)))
	return name
}

var (
	hostsLock  sync.Mutex
	hostsLines = map[string]int{}
)

// tellOperator puts a name in the hosts file of the operator's own commands. Other
// tests are reading it, so each name has a line of fixed width that is written in place.
func tellOperator(name, address string) error {
	hostsLock.Lock()
	defer hostsLock.Unlock()
	if _, known := hostsLines[name]; !known {
		hostsLines[name] = len(hostsLines)
	}
	file, err := os.OpenFile(workPath("hosts"), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	line := fmt.Sprintf("%-127s\n", address+" "+name)
	_, err = file.WriteAt([]byte(line), int64(hostsLines[name]*len(line)))
	return errors.Join(err, file.Close())
}

func (s *Site) serveDNS(t testing.TB) {
	conn, err := net.ListenPacket("udp", net.JoinHostPort(s.Address(1), "53"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 1500); ; {
			size, client, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			var query dnsmessage.Message
			if query.Unpack(buffer[:size]) != nil || len(query.Questions) != 1 {
				continue
			}
			if reply, err := s.answer(query).Pack(); err == nil {
				_, _ = conn.WriteTo(reply, client) // the client asks again
			}
		}
	}()
}

func (s *Site) answer(query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{Header: dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true}, Questions: query.Questions}
	header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}
	switch value, known := s.names.Load(strings.ToLower(question.Name.String())); {
	case !known:
		reply.RCode = dnsmessage.RCodeNameError
	case question.Type == dnsmessage.TypeA && !s.ipv6:
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte(value.(net.IP).To4())}}}
	case question.Type == dnsmessage.TypeAAAA && s.ipv6:
		reply.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: [16]byte(value.(net.IP))}}}
	}
	return reply
}

// Favoured gives the site's machines most of the cores when they want them, for a test that holds them to a time.
func (s *Site) Favoured() *Site {
	s.favoured = true
	return s
}
