// Package component checks the settings that users pass through to Kubernetes, etcd and containerd, by the rules
// that those programs apply when they start.
package component

import (
	"embed"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"example.com/bootsmith/internal/base/kube"
)

// The components, named as their binaries are.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Kubelet           = "kubelet"
	KubeProxy         = "kube-proxy"
	Etcd              = "etcd"
	Containerd        = "containerd"
)

// NewestMinor is the newest Kubernetes minor version that has a Table.
const NewestMinor = 37

// A Table lists what the binaries of one Kubernetes minor version accept, and those of the etcd that goes with it.
// `make tables` generates it.
type Table struct {
	// The versions of the binaries that were asked.
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`

	// Flags maps a component to its flags, and each flag to pflag's name for its type.
	Flags            map[string]map[string]string `json:"flags"`
	Gates            map[string]Gate              `json:"gates"`
	EtcdGates        map[string]Gate              `json:"etcdGates"`
	GateDependencies map[string][]string          `json:"gateDependencies"`
	AdmissionPlugins []string                     `json:"admissionPlugins"`
	Controllers      []string                     `json:"controllers"`

	// These map an apiVersion to its kinds. The optional ones are served only if --runtime-config enables them.
	APIs         map[string][]string `json:"apis"`
	OptionalAPIs map[string][]string `json:"optionalAPIs"`
}

// A Gate is the default of a feature gate, and whether it can be changed.
type Gate string

const (
	On        Gate = "on"
	Off       Gate = "off"
	LockedOn  Gate = "locked on"
	LockedOff Gate = "locked off"
)

func (g Gate) isOn() bool     { return g == On || g == LockedOn }
func (g Gate) isLocked() bool { return g == LockedOn || g == LockedOff }

//go:embed tables
var tableFiles embed.FS

// Each table is decoded when it is first needed, as most clusters need none.
var tables = func() map[int]func() *Table {
	all := map[int]func() *Table{}
	for minor := kube.OldestMinor; minor <= NewestMinor; minor++ {
		all[minor] = sync.OnceValue(func() *Table { return readTable(minor) })
	}
	return all
}()

// readTable panics on an invalid file, which is a bug in bootsmith.
func readTable(minor int) *Table {
	var table Table
	data, err := tableFiles.ReadFile(fmt.Sprintf("tables/1.%d.json", minor))
	if err == nil {
		err = json.Unmarshal(data, &table)
	}
	if err != nil {
		panic(err)
	}
	return &table
}

// TableFor returns the table of a Kubernetes minor version or, if there is none, the nearest one.
func TableFor(minor int) *Table { return tables[min(max(minor, kube.OldestMinor), NewestMinor)]() }

func (t *Table) serves(apiVersion, kind string) bool {
	return slices.Contains(t.APIs[apiVersion], kind) || slices.Contains(t.OptionalAPIs[apiVersion], kind)
}
