package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
)

func beside(file string, elem ...string) string {
	return filepath.Join(filepath.Dir(file), filepath.Join(elem...))
}

// disk writes a config's files into a new directory, except for files whose path contains one of the given words.
func disk(t *testing.T, config string, without ...string) string {
	root := t.TempDir()
files:
	for path, file := range Decode(t, []byte(config)).Files {
		for _, word := range without {
			if strings.Contains(path, word) {
				continue files
			}
		}
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o700))
		rewrite(t, filepath.Join(root, path), strings.ReplaceAll(file.Content, "\n", "\r\n"))
	}
	return root
}

func TestRecoverFromAllConfigsChangesNoByte(t *testing.T) {
	for _, system := range []string{"fcos", "ubuntu"} {
		file := Write(t, strings.NewReplacer("fcos", system, "metal", "openstack").Replace(highlyAvailable))
		mustRun(t, file, "render")
		mustRun(t, file, "replace", "cp3", "--offline")
		mustRun(t, file, "render", "--running")
		before := configs(t, file)
		for _, from := range []string{"out", "out/user-data"} {
			require.NoError(t, os.RemoveAll(beside(file, "state")))
			assert.Contains(t, run(file, "render").stderr, "bootsmith recover")
			assert.Contains(t, mustRun(t, file, "recover", beside(file, from)), "from the keys of 4 nodes")
			assert.Contains(t, mustRun(t, file, "render"), "No config changed")
			assert.Equal(t, before, configs(t, file))
			assert.Contains(t, run(file, "refound").stderr, "recorded as running")
		}
	}
}

func TestRecoverFromOneControlPlane(t *testing.T) {
	file := Write(t, highlyAvailable)
	mustRun(t, file, "render")
	mustRun(t, file, "render", "--running")
	before := configs(t, file)
	root := disk(t, before["cp2.ign"])
	for _, from := range []string{"", "etc", "etc/kubernetes/pki"} {
		require.NoError(t, os.RemoveAll(beside(file, "state")))
		mustRun(t, file, "recover", filepath.Join(root, from))
		mustRun(t, file, "render")
		after := configs(t, file)
		assert.Equal(t, before["cp2.ign"], after["cp2.ign"])
		assert.False(t, mayBootstrap(t, after["cp1.ign"]), "new keys can only join")
		for _, shared := range []string{"ca.key", "etcd/ca.key", "front-proxy-ca.key", "sa.key", "sa.pub", "encryption.yaml"} {
			path := "/etc/kubernetes/pki/" + shared
			assert.Equal(t, Decode(t, []byte(before["cp1.ign"])).Files[path], Decode(t, []byte(after["cp1.ign"])).Files[path])
		}
	}
}

func TestRecoverRefusesIncompleteOrForeignKeys(t *testing.T) {
	file, other := Write(t, Pair), Write(t, Pair)
	mustRun(t, file, "render")
	mustRun(t, other, "render")
	own, cut := configs(t, file)["cp1.ign"], beside(other, "cut.ign")
	rewrite(t, cut, own[:len(own)-200])
	assert.Contains(t, run(file, "recover", beside(file, "out")).stderr, "nothing in it is ever overwritten")

	require.NoError(t, os.RemoveAll(beside(file, "state")))
	before := tree(t, file)
	for want, paths := range map[string][]string{
		"none of these paths has the CA's key":    {beside(file, "out/nodes/w1.ign")},
		"another cluster's keys":                  {beside(other, "out")},
		"w1: its ca.crt is missing, or is anothe": {beside(file, "out/nodes/cp1.ign"), beside(other, "out/nodes/w1.ign")},
		"not a whole config":                      {cut},
		"encryption.yaml is missing":              {disk(t, own, "encryption")},
		"etcd/ca.crt or etcd/ca.key is missing":   {disk(t, own, "pki/etcd")},
		"use `bootsmith adopt`":                   {disk(t, own, "bootsmith", "kubelet-server")},
	} {
		r := run(file, append([]string{"recover"}, paths...)...)
		assert.Equal(t, 1, r.status, want)
		assert.Contains(t, r.stderr, want)
		assert.NotContains(t, r.stderr, "PRIVATE")
	}
	assert.Equal(t, before, tree(t, file))
}

// foreignKeys is a directory as kubeadm leaves it for Pair's control plane. The lab adopts a real one.
func foreignKeys(t *testing.T, without ...string) string {
	file := Write(t, Pair)
	mustRun(t, file, "render")
	return filepath.Join(disk(t, configs(t, file)["cp1.ign"], append(without, "bootsmith", "kubelet-server", "encryption")...), "etc/kubernetes/pki")
}

func TestAdoptedClusterTakesOnlyWorkers(t *testing.T) {
	keys, file := foreignKeys(t), Write(t, Pair)
	mustRun(t, file, "adopt", keys)
	assert.Contains(t, run(file, "render").stderr, "control planes and etcd members get no config")
	rendered := configs(t, file)
	require.Len(t, rendered, 1)
	worker := Decode(t, []byte(rendered["w1.ign"])).Files
	assert.Equal(t, strings.ReplaceAll(Read(t, filepath.Join(keys, "ca.crt")), "\r", ""), worker["/etc/kubernetes/pki/ca.crt"].Content)
	assert.Contains(t, worker["/etc/bootsmith/enrol.conf"].Content, "https://10.0.0.11:6443")
	assert.Equal(t, 3, strings.Count(Read(t, beside(file, "state/state.json")), "BEGIN EC PRIVATE"), "the CA's and the worker's two")

	before := tree(t, file)
	for _, command := range []string{"render cp1", "replace cp1 --offline", "remove cp1", "refound --force"} {
		r := run(file, strings.Fields(command)...)
		assert.Equal(t, 1, r.status, command)
		assert.Contains(t, r.stderr, "adopted", command)
	}
	assert.Contains(t, run(file, "adopt", foreignKeys(t)).stderr, "already a state")
	assert.Equal(t, before, tree(t, file))

	rewrite(t, file, highlyAvailable)
	assert.Contains(t, run(file, "render").stderr, ":9:17: cp2 is a new control plane")
	mustRun(t, file, "adopt", keys)
	assert.Contains(t, mustRun(t, file, "render"), "No config changed")
}

func TestAdoptRefusesBadKeysAndMismatchedSettings(t *testing.T) {
	keys, swapped, ours := foreignKeys(t), foreignKeys(t), Write(t, Pair)
	rewrite(t, filepath.Join(swapped, "ca.key"), Read(t, filepath.Join(keys, "ca.key")))
	mustRun(t, ours, "render")
	for _, test := range []struct{ spec, dir, want string }{
		{Pair, t.TempDir(), "not a directory with a ca.crt"},
		{Pair, foreignKeys(t, "pki/ca.key"), "no ca.key"},
		{Pair, foreignKeys(t, "apiserver.crt"), "apiserver.crt is missing"},
		{Pair, swapped, "ca.key is not the key of ca.crt"},
		{Pair, disk(t, configs(t, ours)["cp1.ign"]), "bootsmith recover"},
		{Pair + "endpoint: {host: api.example.com}", keys, ":9:18: workers would not trust the API"},
		{Pair + "network: {services: [10.233.0.0/18]}", keys, "service CIDR is not 10.233.0.0/18"},
		{Pair + "network: {dnsDomain: prod}", keys, "DNS domain is not prod"},
	} {
		file := Write(t, test.spec)
		r := run(file, "adopt", test.dir)
		assert.Equal(t, 1, r.status, test.want)
		assert.Contains(t, r.stderr, test.want)
		assert.Len(t, tree(t, file), 2, "nothing is written")
	}
}
