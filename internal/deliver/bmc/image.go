package bmc

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"

	"example.com/bootsmith/internal/base/selfsigned"
)

// An ImageServer lets BMCs read installers. Those hold their nodes' keys, so each has a random URL, until it is withdrawn.
type ImageServer struct {
	base   string
	server *http.Server

	mutex  sync.Mutex
	images map[string]*image // by file name
}

type image struct {
	token string
	// file stays open, so that a new export cannot change what a machine is halfway through.
	file    *os.File
	wasRead bool
}

// ServeImages listens at an address, whose port may be 0. Unless plain is set, it has a self-signed certificate.
func ServeImages(at netip.AddrPort, plain bool) (*ImageServer, error) {
	s := &ImageServer{base: "http://", images: map[string]*image{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{token}/{file}", s.serve)
	s.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	listener, err := net.Listen("tcp", at.String())
	if err != nil {
		return nil, fmt.Errorf("cannot serve the images: %w\n  Give --images-url an address of this computer, and a free port", err)
	}
	if !plain {
		pair, err := selfsigned.New(at.Addr(), time.Now())
		certificate, parseErr := tls.X509KeyPair(pair, pair)
		if err := cmp.Or(err, parseErr); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		s.base, listener = "https://", tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	s.base += listener.Addr().String()
	go func() { _ = s.server.Serve(listener) }() // it ends with Close
	return s, nil
}

// Offer serves a node's image, and returns its URL, which is a secret. Some BMCs go by its ending.
func (s *ImageServer) Offer(node string, file *os.File) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	offered := &image{token: rand.Text(), file: file}
	s.images[node+".iso"] = offered
	return s.base + "/" + offered.token + "/" + node + ".iso"
}

// WasRead reports whether anyone has asked for the content of a node's image.
func (s *ImageServer) WasRead(node string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	offered := s.images[node+".iso"]
	return offered != nil && offered.wasRead
}

// Withdraw ends a node's URL.
func (s *ImageServer) Withdraw(node string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.images, node+".iso")
}

// Close also breaks off the requests that are under way.
func (s *ImageServer) Close() { _ = s.server.Close() }

func (s *ImageServer) find(r *http.Request) *os.File {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	offered := s.images[r.PathValue("file")]
	if offered == nil || subtle.ConstantTimeCompare([]byte(offered.token), []byte(r.PathValue("token"))) != 1 {
		return nil
	}
	offered.wasRead = offered.wasRead || r.Method == http.MethodGet
	return offered.file
}

// serve answers Range requests, with which a BMC reads the sectors that its machine asks for.
func (s *ImageServer) serve(w http.ResponseWriter, r *http.Request) {
	file := s.find(r)
	if file == nil {
		http.NotFound(w, r)
		return
	}
	info, err := file.Stat()
	if err != nil {
		http.Error(w, "the image cannot be read", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", "no-store")
	http.ServeContent(w, r, "", info.ModTime(), io.NewSectionReader(file, 0, info.Size()))
}
