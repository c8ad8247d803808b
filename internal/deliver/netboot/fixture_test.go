package netboot_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/stretchr/testify/require"
	"github.com/vincent-petithory/dataurl"

	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/deliver/netboot"
	"example.com/bootsmith/internal/dev/testkit"
)

// A site is a rendered cluster, its mirror and a running server, all on loopback.
type site struct {
	testing.TB
	file, out  string
	sockets    netboot.Sockets
	url        string
	stop       func()
	ahead      atomic.Int64 // the server's clock, in nanoseconds
	log        lockedBuffer
	secureBoot bool
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func (s *site) logged() string {
	s.log.Lock()
	defer s.log.Unlock()
	return s.log.String()
}

const rackNodes = `  - {name: cp1, roles: [control-plane], address: 10.0.0.11, mac: "52:54:00:00:00:11", disk: /dev/sda}
  - {name: ram, address: 10.0.0.21, mac: "52:54:00:00:00:21"}
  - {name: deb, os: debian, mac: "52:54:00:00:00:22", interfaces: [{addresses: [10.0.0.22/24], gateways: [10.0.0.1]}]}
`

var (
	asset  = bytes.Repeat([]byte{0xa5}, 1<<20)
	loader = bytes.Repeat([]byte{0x5a}, 96<<10)
)

// onlyLoopback keeps the server from trying a publisher once the mirror has failed.
var onlyLoopback = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return nil, errors.New("not on loopback")
	}
	return (&net.Dialer{}).DialContext(ctx, network, address)
}}}

func newSite(t testing.TB, nodes string) *site {
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(asset) }))
	t.Cleanup(mirror.Close)
	s := &site{TB: t, file: testkit.Write(t, testkit.Header+"versions: {fcos: 1.0.0}\nmirrors: {files: "+mirror.URL+"}\nnetwork: {pods: [10.128.0.0/14]}\nnodes:\n"+nodes)}
	s.out = filepath.Join(filepath.Dir(s.file), "out")
	s.run("lock", "--netboot")
	s.run("render")
	s.start(netboot.Ports{WithTFTP: true})
	return s
}

func (s *site) run(args ...string) string {
	var stdout, stderr strings.Builder
	require.Zero(s, cli.Run(s.Context(), cli.Environment{Stdout: &stdout, Stderr: &stderr}, append(args, "-f", s.file)), stderr.String())
	return stdout.String()
}

func (s *site) start(ports netboot.Ports) {
	loopback := netip.MustParseAddr("127.0.0.1")
	rack, err := netboot.OpenRack(s.out)
	require.NoError(s, err)
	s.sockets, err = netboot.Listen(loopback, ports)
	require.NoError(s, err)
	s.sockets.PXE, err = net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(s, err)
	s.url = "http://" + s.sockets.HTTP.Addr().String()
	server := &netboot.Server{
		Rack: rack, Ledger: netboot.OpenLedger(s.out), Address: loopback, Log: slog.New(slog.NewTextHandler(&s.log, nil)),
		Bundle:  &bundle.Dir{Path: filepath.Join(filepath.Dir(s.file), "bundle"), Client: onlyLoopback},
		Loaders: map[string][]byte{"undionly.kpxe": loader, "ipxe-x64.efi": loader, "ipxe-arm64.efi": loader},
		Now:     func() time.Time { return time.Now().Add(time.Duration(s.ahead.Load())) },
	}
	if s.secureBoot {
		server.SecureBoot, server.Loaders["shimx64.efi"], server.Loaders["shimaa64.efi"] = true, loader, loader
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	ready := strings.Count(s.logged(), "msg=ready") + 3
	go func() { done <- server.Run(ctx, s.sockets) }()
	s.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(s, <-done)
	})
	s.Cleanup(s.stop)
	require.Eventually(s, func() bool { return strings.Count(s.logged(), "msg=ready") >= ready }, time.Minute, 10*time.Millisecond)
}

func (s *site) restart() {
	port := func(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }
	s.stop()
	s.start(netboot.Ports{HTTP: port(s.sockets.HTTP), HTTPS: port(s.sockets.HTTPS)})
}

// request sends an HTTP request on a new connection, trusting only the given CA.
func request(method, url, ca string) (status int, body string, err error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	r, err := http.NewRequest(method, url, nil)
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func (s *site) ask(method, url string) (int, string) {
	_, ca, err := request(http.MethodGet, s.url+"/ca.pem", "")
	require.NoError(s, err)
	status, body, err := request(method, url, ca)
	require.NoError(s, err)
	return status, body
}

func (s *site) get(url string) (int, string) { return s.ask(http.MethodGet, url) }

func (s *site) script(lastByte string) string {
	status, script := s.get(s.url + "/ipxe/52-54-00-00-00-" + lastByte)
	require.Equal(s, http.StatusOK, status)
	return script
}

var configArgument = regexp.MustCompile(`ignition\.config\.url=(\S+)`)

func pointerIn(script string) (config types.Ignition, err error) {
	match := configArgument.FindStringSubmatch(script)
	if match == nil {
		return config, fmt.Errorf("no config in %q", script)
	}
	url, err := dataurl.DecodeString(match[1])
	if err != nil {
		return config, err
	}
	var whole types.Config
	err = json.Unmarshal(url.Data, &whole)
	return whole.Ignition, err
}

// followPointer fetches and verifies the config that an iPXE script points to, as Ignition does.
func followPointer(script string) (string, error) {
	pointer, err := pointerIn(script)
	if err != nil {
		return "", err
	}
	fetch := func(resource types.Resource, ca string) (string, error) {
		status, body, err := request(http.MethodGet, *resource.Source, ca)
		if err == nil && (status != http.StatusOK || *resource.Verification.Hash != fmt.Sprintf("sha256-%x", sha256.Sum256([]byte(body)))) {
			return "", fmt.Errorf("HTTP %d, or another digest", status)
		}
		return body, err
	}
	ca, err := fetch(pointer.Security.TLS.CertificateAuthorities[0], "")
	if err != nil {
		return "", err
	}
	return fetch(pointer.Config.Replace, ca)
}
