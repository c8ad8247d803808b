package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

func (s *site) etcdTag() string {
	config, err := unpack.ConfigFile(outPath(s.file, "nodes", "cp1.ign"))
	require.NoError(s, err)
	return config.Setting("ETCD_TAG")
}

func TestEtcdTagIsChosenOnceAndCanBeOverridden(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		assert.Equal(t, "v3.6.12", s.etcdTag())
		assert.Contains(t, Read(t, beside(s.file, "cluster.lock")), `"1.36.4": "v3.6.12"`)
		for versions, tag := range map[string]string{"versions: {etcd: 3.6.8-0}": "3.6.8-0", "versions: {etcd: Kubeadm}": "", "": "v3.6.12"} {
			s.edit(Pair + versions)
			s.ok("render")
			assert.Equal(t, tag, s.etcdTag(), versions)
		}
	})
}

func TestEtcdTagThatCannotWorkIsRefused(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		for tag, want := range map[string]string{
			"3.6.12": "is not a tag of etcd's image", "latest": "is not a tag of etcd's image", "'v3.6.12; reboot'": "is not a tag of etcd's image",
			"3.5.32-0": "Kubernetes 1.36.4 needs etcd 3.6", "3.7.0-0": "Kubernetes 1.36.4 needs etcd 3.6", "v3.6.0": "from 3.6.4 on",
		} {
			s.edit(Pair + "versions: {etcd: " + tag + "}")
			s.refuses("render", want, "Use v3.6.12")
		}
	})
}

func TestUpgradeTakesEtcdToItsLastPatchBeforeTheNextMinor(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable+"versions: {etcd: 3.6.8-0}\n")
		next := strings.Replace(highlyAvailable, "1.36.4", "1.37.0", 1)
		s.edit(next)
		s.refuses("upgrade", "runs etcd 3.6.8, and only 3.6.11 or later can upgrade to etcd 3.7", "keep Kubernetes 1.36.4, set versions.etcd to v3.6.12")

		s.edit(highlyAvailable + "versions: {etcd: v3.6.12}\n")
		assert.Contains(t, s.ok("upgrade"), "1.36.4 with etcd 3.6.8")
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			assert.Contains(t, s.ok("upgrade --next"), name+": revoked config 1")
			s.fails("upgrade --next", name+" is not finished")
			s.provision(name)
		}
		assert.Contains(t, s.ok("upgrade"), "Nothing is left to upgrade", "the worker is left alone")
		s.edit(next)
		assert.Contains(t, s.ok("upgrade --json"), `"next": "cp1"`)
	})
}
