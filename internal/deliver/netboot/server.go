package netboot

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"

	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/nodeconfig/pxe"
)

// Sockets are what a Server answers on. Those for DHCP and TFTP may be nil.
type Sockets struct {
	HTTP, HTTPS net.Listener
	// DHCP is port 67, and PXE port 4011.
	DHCP, PXE, TFTP net.PacketConn
}

type Server struct {
	Rack   *Rack
	Ledger Ledger
	Bundle *bundle.Dir
	// CheckCurrent, if set, returns an error when a machine's rendered config must no longer be served.
	CheckCurrent func(pxe.Machine) error
	// Loaders maps each TFTP file name to its binary: iPXE, shim or GRUB.
	Loaders map[string][]byte
	// SecureBoot gives shim, in place of iPXE, to each UEFI machine whose system has a signed one.
	SecureBoot bool
	// Address is the IP address at which machines reach the server.
	Address netip.Addr
	Log     *slog.Logger
	Now     func() time.Time

	httpURL, httpsURL string
	ca                []byte
	verified          sync.Map // the digest of each verified boot asset, by its path
	lastStep          sync.Map // the last step logged, by machine name
}

// Limits that stop one client from exhausting the server.
const (
	maxConnections = 4096
	maxHeaderBytes = 8 << 10
	shutdownGrace  = 5 * time.Second
)

// Run serves until the context ends or a socket fails, and closes the sockets.
func (s *Server) Run(ctx context.Context, sockets Sockets) error {
	certificate, err := s.Ledger.serverCertificate(s.Address, s.Now())
	if err != nil {
		return err
	}
	if _, err := s.Ledger.Reconcile(s.Rack, s.Now()); err != nil {
		return err
	}
	leave, err := s.Ledger.announceServer()
	if err != nil {
		return err
	}
	defer leave()
	s.ca = certificatePEM(certificate.Certificate[0])
	url := func(scheme string, l net.Listener) string {
		return scheme + "://" + netip.AddrPortFrom(s.Address, l.Addr().(*net.TCPAddr).AddrPort().Port()).String()
	}
	s.httpURL, s.httpsURL = url("http", sockets.HTTP), url("https", sockets.HTTPS)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.serveHTTP(ctx, netutil.LimitListener(sockets.HTTP, maxConnections), s.routes(false))
	})
	group.Go(func() error {
		config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
		return s.serveHTTP(ctx, tls.NewListener(netutil.LimitListener(sockets.HTTPS, maxConnections), config), s.routes(true))
	})
	for _, conn := range []net.PacketConn{sockets.DHCP, sockets.PXE} {
		if conn != nil {
			group.Go(func() error { return s.serveDHCP(ctx, conn, conn == sockets.PXE) })
		}
	}
	if sockets.TFTP != nil {
		group.Go(func() error { return s.serveTFTP(ctx, sockets.TFTP) })
	}
	group.Go(func() error {
		s.syncAssets(ctx)
		return nil
	})
	s.Log.Info("serving", "script", s.httpURL+"/boot.ipxe", "configs", s.httpsURL, "proxyDHCP", sockets.DHCP != nil,
		"tftp", sockets.TFTP != nil, "secureBoot", s.SecureBoot, "machines", len(s.Rack.Machines()))
	err = group.Wait()
	s.Log.Info("stopped")
	return err
}

func (s *Server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxHeaderBytes, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		// Writing is given the time for an OS image on a slow link.
		ReadTimeout: 30 * time.Second, WriteTimeout: 30 * time.Minute, IdleTimeout: time.Minute,
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close() // machines try a download again
}

func (s *Server) routes(secure bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", s.health)
	mux.HandleFunc("GET /boot.ipxe", s.entryScript)
	mux.HandleFunc("GET /ipxe/{mac}", s.ipxeScript)
	if s.SecureBoot {
		mux.HandleFunc("GET /grub/{mac}", s.grubScript)
	}
	mux.HandleFunc("GET /ca.pem", func(w http.ResponseWriter, _ *http.Request) { send(w, s.ca) })
	mux.HandleFunc("GET /nocloud/{name}/{file}", s.serveSeed)
	mux.HandleFunc("GET /files/{path...}", s.serveFile)
	mux.Handle("GET /v2/", s.Bundle.Registry())
	if secure {
		mux.HandleFunc("GET /installer/{name}/{token}", s.serveInstaller)
		mux.HandleFunc("GET /config/{name}/{token}/{digest}", s.serveConfig)
		mux.HandleFunc("POST /report/{name}/{token}/{step}", s.serveReport)
	}
	return http.MaxBytesHandler(mux, 0)
}

func send(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(data))) // GRUB reads a file best if it knows the size
	_, _ = w.Write(data)                                      // a client that has gone asks again
}

// health fails while the output cannot be read, so that monitoring sees what machines would.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if _, err := s.Rack.refresh(); err != nil {
		http.Error(w, "the rendered configs cannot be read", http.StatusServiceUnavailable)
		return
	}
	send(w, []byte("ok\n"))
}

// serverError logs the error and answers 503, which makes Ignition and the boot scripts retry.
func (s *Server) serverError(w http.ResponseWriter, name string, err error) {
	s.Log.Error("cannot answer", "node", name, "error", err)
	http.Error(w, "the server's log says why", http.StatusServiceUnavailable)
}

// recordStep logs a boot step and saves it in the machine's ticket, unless it repeats the previous step.
func (s *Server) recordStep(m pxe.Machine, step, from string) {
	if last, _ := s.lastStep.Swap(m.Name, step); last == step {
		return
	}
	s.Log.Info(step, "node", m.Name, "from", from)
	if err := s.Ledger.update(m.Name, func(t *Ticket) { t.Step, t.StepTime = step, s.Now() }); err != nil {
		s.Log.Error("cannot record progress", "node", m.Name, "error", err)
	}
}

func clientIP(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // the server has set it
	return host
}
