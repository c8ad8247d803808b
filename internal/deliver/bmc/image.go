package bmc

import (
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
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
	isPlain bool
	server  *http.Server

	mutex  sync.Mutex
	bases  map[netip.AddrPort]string // the URL of each listener, by the address that was asked for
	images map[string]*image         // by file name
}

type image struct {
	token string
	// file stays open, so that a new export cannot change what a machine is halfway through.
	file    *os.File
	wasRead bool
}

// NewImageServer does not listen yet. Unless isPlain is set, it has a self-signed certificate.
func NewImageServer(isPlain bool) *ImageServer {
	s := &ImageServer{isPlain: isPlain, bases: map[netip.AddrPort]string{}, images: map[string]*image{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{token}/{file}", s.serve)
	s.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	return s
}

// Offer serves a node's image at an address, whose port may be 0. It returns the URL, which is a secret.
func (s *ImageServer) Offer(at netip.AddrPort, node string, file *os.File) (url string, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.bases[at] == "" {
		if s.bases[at], err = s.listen(at); err != nil {
			return "", fmt.Errorf("cannot serve the images: %w\n  Give --images-url an address of this computer, and a free port", err)
		}
	}
	// Some BMCs go by the name's ending.
	name, offered := node+".iso", &image{token: rand.Text(), file: file}
	s.images[name] = offered
	return s.bases[at] + "/" + offered.token + "/" + name, nil
}

func (s *ImageServer) listen(at netip.AddrPort) (base string, err error) {
	pair, err := selfsigned.New(at.Addr(), time.Now())
	if err != nil {
		return "", err
	}
	certificate, err := tls.X509KeyPair(pair, pair)
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", at.String())
	if err != nil {
		return "", err
	}
	scheme := "http://"
	if !s.isPlain {
		scheme, listener = "https://", tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	go func() { _ = s.server.Serve(listener) }() // it ends with Close
	return scheme + listener.Addr().String(), nil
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
