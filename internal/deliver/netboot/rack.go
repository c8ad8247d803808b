// Package netboot takes machines from power-on to their configs: ProxyDHCP and
// TFTP lead to iPXE or GRUB, HTTP to a live system, and HTTPS to the config.
//
// It reads the output directory, and never the state. A MAC address proves
// nothing, so a config is served only while its node is armed, and only once.
package netboot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/nodeconfig/pxe"
	"example.com/bootsmith/internal/output"
)

// A Rack holds the network-booted machines of the latest render.
type Rack struct {
	dir string

	mutex    sync.Mutex
	manifest fs.FileInfo // when it was last read
	current  *machines
}

type machines struct {
	list          []pxe.Machine
	byName, byMAC map[string]pxe.Machine
	assets        map[string]download.File // by path
}

func OpenRack(outDir string) (*Rack, error) {
	r := &Rack{dir: outDir}
	_, err := r.refresh()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there are no configs in %s\n  Run `bootsmith render` first", outDir)
	}
	return r, err
}

// refresh reads the directory again if a render has replaced its manifest. If that fails, the old machines stay.
func (r *Rack) refresh() (*machines, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	info, err := os.Stat(filepath.Join(r.dir, output.ManifestFile))
	if err != nil || r.manifest != nil && os.SameFile(info, r.manifest) && info.ModTime().Equal(r.manifest.ModTime()) {
		return r.current, err
	}
	paths, err := output.Listed(r.dir, output.BootDir)
	if err != nil {
		return r.current, err
	}
	next := &machines{
		byName: map[string]pxe.Machine{}, byMAC: map[string]pxe.Machine{}, assets: map[string]download.File{},
	}
	for _, path := range paths {
		var m pxe.Machine
		data, err := os.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &m)
		}
		if err != nil {
			return r.current, fmt.Errorf("reading %s: %w", path, err)
		}
		next.list, next.byName[m.Name] = append(next.list, m), m
		for _, mac := range m.MACs {
			next.byMAC[mac] = m
		}
		for _, asset := range m.Assets {
			next.assets[asset.Path] = asset
		}
	}
	r.manifest, r.current = info, next
	return next, nil
}

func (r *Rack) latest() *machines {
	current, _ := r.refresh() // the server's own loop reports a failure
	return current
}

// Machines returns all the machines, sorted by name.
func (r *Rack) Machines() []pxe.Machine { return r.latest().list }

func (r *Rack) Named(name string) (pxe.Machine, bool) {
	m, ok := r.latest().byName[name]
	return m, ok
}

func (r *Rack) withMAC(mac net.HardwareAddr) (pxe.Machine, bool) {
	m, ok := r.latest().byMAC[mac.String()]
	return m, ok
}

func (r *Rack) config(m pxe.Machine) ([]byte, error) {
	return os.ReadFile(filepath.Join(r.dir, output.NodesDir, filepath.Base(m.Config)))
}
