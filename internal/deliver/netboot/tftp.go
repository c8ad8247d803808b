package netboot

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"path"
	"strings"
	"time"

	"github.com/pin/tftp/v3"
)

// A request is one packet, and its source can be forged, so only so many are served at once.
const maxTransfers = 1024

// serveTFTP serves the boot loaders from memory. It never reads the file system.
func (s *Server) serveTFTP(ctx context.Context, conn net.PacketConn) error {
	transfers := make(chan struct{}, maxTransfers)
	server := tftp.NewServer(func(name string, to io.ReaderFrom) error {
		binary := s.Loaders[strings.TrimPrefix(name, "/")]
		if s.SecureBoot && path.Base(name) == grubConfig {
			binary = s.grubEntry()
		}
		if binary == nil {
			// This has TFTP's code for "not found", which shim needs to go on without its optional files.
			return errors.New("no such file")
		}
		select {
		case transfers <- struct{}{}:
			defer func() { <-transfers }()
		default:
			return errors.New("too busy")
		}
		_, err := to.ReadFrom(bytes.NewReader(binary)) // OVMF breaks off its first read, once it knows the size
		return err
	}, nil)
	server.SetTimeout(2 * time.Second)
	go func() { _ = server.Serve(conn) }() // it fails only on a socket that has no IP address
	<-ctx.Done()
	stopped := make(chan struct{})
	go func() {
		server.Shutdown()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(shutdownGrace):
	}
	_ = conn.Close() // Shutdown has done so, unless it came before Serve
	return nil
}
