// Package fakebmc is a Redfish service for tests, written from DMTF's schemas: ServiceRoot, Session, ComputerSystem,
// EthernetInterface, Manager and VirtualMedia. Its Quirks are those that sushy has recorded of real BMCs.
package fakebmc

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/selfsigned"
)

// The only login.
const (
	Username = "admin"
	Password = "calvin and hobbes"
)

// A Machine is a system of the BMC. The hooks may be nil, and run while the BMC is locked.
type Machine struct {
	ID   string
	MACs []string
	IsOn bool
	// OnStart is told the boot source that overrides the boot order, or "None", and the URL in the virtual CD drive.
	OnStart func(source, image string)
	OnStop  func()
}

// Quirks are the ways in which a BMC is unusual. The zero value follows the schemas, and asks for ETags.
type Quirks struct {
	Manufacturer string
	// ResetTypes and BootSources replace the usual lists.
	ResetTypes, BootSources []string
	// NoSessions leaves only basic authentication.
	NoSessions bool
	// WeakETags are handed out, and only their strong form is accepted. WrongETags are never accepted.
	WeakETags, WrongETags bool
	// SettingsObject means that only a resource of its own takes a change of the boot source.
	SettingsObject bool
	// PowerDelay is how long a machine takes to go off or on.
	PowerDelay time.Duration

	NoMedia, MediaUnderSystem bool
	// MediaByPatch means that the drives have no actions. NeedsProtocol makes InsertMedia need TransferProtocolType.
	MediaByPatch, NeedsProtocol bool
}

// A BMC controls some machines.
type BMC struct {
	quirks      Quirks
	certificate tls.Certificate
	routes      *http.ServeMux

	mutex     sync.Mutex
	ids       []string          // of the machines
	sessions  map[string]string // tokens, by ID
	logins    int
	changes   []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

// New returns a BMC whose self-signed certificate is for the given IP address.
func New(t testing.TB, address string, quirks Quirks, machines ...Machine) *BMC {
	pair, err := selfsigned.New(netip.MustParseAddr(address), time.Now())
	require.NoError(t, err)
	b := &BMC{quirks: quirks, sessions: map[string]string{}}
	b.certificate, err = tls.X509KeyPair(pair, pair)
	require.NoError(t, err)
	b.addRoutes()
	for _, m := range machines {
		b.Add(m)
	}
	return b
}

// Add adds a machine, unless the BMC has one with its ID.
func (b *BMC) Add(m Machine) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !slices.Contains(b.ids, m.ID) {
		s := &system{Machine: m, source: "None", enabled: "Disabled"}
		b.ids = append(b.ids, m.ID)
		b.addSystem(s)
		b.addManager(s)
	}
}

// Serve answers over TLS until the listener fails.
func (b *BMC) Serve(listener net.Listener) {
	// Tests break handshakes on purpose.
	server := &http.Server{Handler: b, ErrorLog: log.New(io.Discard, "", 0)}
	_ = server.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{b.certificate}}))
}

// Listen serves on a free port of the certificate's address until the test ends, and returns the BMC's URL.
func (b *BMC) Listen(t testing.TB) string {
	listener, err := net.Listen("tcp", net.JoinHostPort(b.certificate.Leaf.IPAddresses[0].String(), "0"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go b.Serve(listener)
	return "https://" + listener.Addr().String()
}

// Fingerprint is that of the certificate, in hex.
func (b *BMC) Fingerprint() string { return fmt.Sprintf("%x", sha256.Sum256(b.certificate.Leaf.Raw)) }

// Certificate is in PEM.
func (b *BMC) Certificate() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: b.certificate.Leaf.Raw}))
}

func (b *BMC) locked(do func()) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	do()
}

// Changes lists what has been done to the machines, as in "1: ForceOff", "1: boot Pxe Once" and "1: eject".
func (b *BMC) Changes() (changes []string) {
	b.locked(func() { changes = slices.Clone(b.changes) })
	return changes
}

// Sessions counts those that are open, and all attempts to open one.
func (b *BMC) Sessions() (open, logins int) {
	b.locked(func() { open, logins = len(b.sessions), b.logins })
	return open, logins
}

// EndSessions lets every session lapse.
func (b *BMC) EndSessions() { b.locked(func() { clear(b.sessions) }) }

// Intercept shows each request to a function first, which reports whether it has answered it.
func (b *BMC) Intercept(answer func(http.ResponseWriter, *http.Request) bool) {
	b.locked(func() { b.intercept = answer })
}

func (b *BMC) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var intercept func(http.ResponseWriter, *http.Request) bool
	b.locked(func() { intercept = b.intercept })
	if intercept != nil && intercept(w, r) {
		return
	}
	r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
	b.locked(func() {
		if b.admits(r) {
			b.routes.ServeHTTP(w, r)
		} else {
			Fail(w, http.StatusUnauthorized, "NoValidSession", "There is no valid session established with the implementation.")
		}
	})
}
