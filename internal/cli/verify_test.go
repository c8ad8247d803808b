package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/nodefiles"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

const mixedNodes = `nodes:
  - {name: cp1, roles: [control-plane, etcd], address: 10.0.0.11}
  - {name: cp2, roles: [control-plane, worker], address: cp2.example.com}
  - {name: e1, roles: [etcd], address: 10.0.0.15}
  - {name: e2, roles: [etcd, worker], address: 10.0.0.16}
  - {name: w1, address: 10.0.0.21}
pools: [{name: general}]
`

const mixed = Header + "endpoint: {vip: 10.0.0.10, sans: [api.example.com, '*.k8s.example.com']}\n" + mixedNodes

func outPath(file string, elem ...string) string {
	return filepath.Join(filepath.Dir(file), "out", filepath.Join(elem...))
}

func renderedFile(t *testing.T, file, node, path string) string {
	return Decode(t, []byte(Read(t, outPath(file, "nodes", node+".ign")))).Files[path].Content
}

// tamper replaces the content of one file in a rendered config. Empty content removes the file.
func tamper(t *testing.T, file, node, path, content string) {
	var config types.Config
	require.NoError(t, json.Unmarshal([]byte(Read(t, outPath(file, "nodes", node+".ign"))), &config))
	for i, f := range config.Storage.Files {
		if f.Path == path {
			if config.Storage.Files[i].Contents.Source = new(nodefiles.File{Content: content}.DataURL()); content == "" {
				config.Storage.Files[i].Path += ".gone"
			}
		}
	}
	for i, unit := range config.Systemd.Units {
		if nodefiles.UnitDir+unit.Name == path {
			config.Systemd.Units[i].Contents = nil
		}
	}
	data, err := json.Marshal(config)
	require.NoError(t, err)
	rewrite(t, outPath(file, "nodes", node+".ign"), string(data))
}

func TestVerifyPassesWhatRenderWrites(t *testing.T) {
	for system := range profile.OSes() {
		for _, more := range []string{"platform: metal", "platform: gce\nuserData: {inline: true}\ncloud: {externalProvider: true}", "platform: aws\nuserData: {pointer: 'https://example.com/c', pointerFor: control-planes}"} {
			file := Write(t, strings.NewReplacer("fcos", system, "platform: metal", more).Replace(Header)+mixedNodes)
			mustRun(t, file, "render")
			require.NoError(t, os.RemoveAll(filepath.Join(filepath.Dir(file), "state")))
			require.NoError(t, os.Remove(file))
			r := run(file, "verify")
			assert.Contains(t, r.stdout, "nothing would fail: 6 configs", "%s, %s", system, more)
			assert.Zero(t, r.status, r.stderr)
		}
	}
	lean := Write(t, Tight(Pair))
	mustRun(t, lean, "render")
	require.Contains(t, mustRun(t, lean, "explain", "cp1"), "kubeadm issues these leaf certificates at boot")
	mustRun(t, lean, "verify")
}

func TestVerifyReportsEachKindOfBrokenConfig(t *testing.T) {
	const keys = "/etc/kubernetes/pki/"
	stranger := Write(t, mixed)
	mustRun(t, stranger, "render")
	take := func(from, node, name string) func(string) {
		return func(file string) { tamper(t, file, node, keys+name, renderedFile(t, stranger, from, keys+name)) }
	}
	for want, harm := range map[string]func(file string){
		"cp1's API server as api.example.com: cp1's apiserver.crt lacks that name": func(file string) {
			rewrite(t, file, strings.Replace(mixed, "api.example.com, ", "", 1))
			mustRun(t, file, "render")
			rewrite(t, file, mixed)
			mustRun(t, file, "render", "cp2")
		},
		"cp2: its API server cannot reach e1's etcd as 10.0.0.15: e1's etcd/server.crt lacks that name": func(file string) {
			for _, name := range []string{"etcd/server.crt", "etcd/server.key"} {
				tamper(t, file, "e1", keys+name, renderedFile(t, file, "e2", keys+name))
			}
		},
		"w1: its kubeadm join cannot reach cp2's API server as api.bootsmith.internal: cp2's apiserver.crt is not from the CA": take("w1", "w1", "ca.crt"),
		"e2: its etcd cannot reach e1's etcd as 10.0.0.15: e2's etcd/peer.crt is not from the CA":                              take("e1", "e1", "etcd/ca.crt"),
		"cp2: front-proxy-ca.key is not the key of front-proxy-ca.crt":                                                         take("cp2", "cp2", "front-proxy-ca.crt"),
		"w1: enrol.key is not the key of enrol.crt":                                                                            take("w1", "w1", "enrol.key"),
		"cp1: sa.key is not the key of sa.pub":                                                                                 take("cp1", "cp1", "sa.key"),
		"cp2: encryption.yaml is not the same as cp1's":                                                                        take("cp2", "cp2", "encryption.yaml"),

		"cp1: apiserver.crt or its key is missing":                                                         func(file string) { tamper(t, file, "cp1", keys+"apiserver.key", "") },
		"e1: its scripts need /etc/bootsmith/etcd.sh":                                                      func(file string) { tamper(t, file, "e1", "/etc/bootsmith/etcd.sh", "") },
		"cp1: /etc/systemd/system/bootsmith-renew.service names /etc/bootsmith/renew.sh":                   func(file string) { tamper(t, file, "cp1", "/etc/bootsmith/renew.sh", "") },
		"w1: bootsmith-status.socket needs bootsmith-status@.service":                                      func(file string) { tamper(t, file, "w1", nodefiles.UnitDir+"bootsmith-status@.service", "") },
		"w1: its config is missing or cannot be decoded\nw1: nodes/w1.ign has changed since it was render": func(file string) { rewrite(t, outPath(file, "nodes", "w1.ign"), "{") },
		"cp1: its config does not list the etcd member e1, at 10.0.0.25": func(file string) {
			rewrite(t, file, strings.Replace(mixed, "0.15", "0.25", 1))
			mustRun(t, file, "render", "--running", "e1")
		},
	} {
		file := Write(t, mixed)
		mustRun(t, file, "render")
		harm(file)
		r := run(file, "verify")
		assert.Equal(t, 1, r.status, want)
		assert.Contains(t, r.stdout, want)
		assert.NotContains(t, r.stdout+r.stderr, "BEGIN")
	}
}

func TestVerifyChecksUserDataSizeAndContent(t *testing.T) {
	file := Write(t, strings.Replace(Pair, "metal", "openstack", 1))
	mustRun(t, file, "render")
	rewrite(t, outPath(file, "user-data", "w1"), Read(t, outPath(file, "nodes", "cp1.ign")))
	said := run(file, "verify").stdout
	assert.Contains(t, said, "bytes, but the limit on openstack is")
	assert.Contains(t, said, "w1: its user data neither holds its config nor points to it")
}

func inDays(days int) string { return time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly) }

func TestCertsAndVerifyAgreeOnTheLastDay(t *testing.T) {
	file := Write(t, Pair+"pki: {enrolmentLifetime: 20d}")
	assert.Contains(t, run(file, "render").stderr, "warning: the config of w1 expires on ")
	var report struct {
		OK      bool
		Configs []struct {
			Node, LastBoot string
			NotAfter       time.Time
		}
	}
	r := run(file, "certs", "--json", "--offline")
	require.NoError(t, json.Unmarshal([]byte(r.stdout), &report))
	assert.Equal(t, 1, r.status)
	assert.False(t, report.OK)
	assert.Contains(t, r.stderr, "the config of w1 expires on")
	assert.NotContains(t, r.stderr, "cp1")
	mustRun(t, file, "certs", "--offline", "--days", "19")

	worker := report.Configs[1]
	expiry := worker.NotAfter.Format(time.DateOnly)
	mustRun(t, file, "verify", "--at", worker.LastBoot)
	r = run(file, "verify", "--at", worker.NotAfter.Add(time.Second).Format(time.DateOnly))
	assert.Equal(t, 1, r.status)
	assert.Equal(t, "w1: enrol.crt expired on "+expiry+"\nw1: its config expired on "+expiry+"\n", r.stdout)
	assert.Contains(t, run(file, "verify", "--at", inDays(400)).stdout, "cp1: etcd/peer.crt expired on")
	assert.Contains(t, run(file, "verify", "--at", inDays(-3)).stdout, "cp1: its config is not valid until")
	assert.Equal(t, 2, run(file, "verify", "--at", "tomorrow").status)
}
