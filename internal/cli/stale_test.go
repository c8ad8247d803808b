package cli_test

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	. "example.com/bootsmith/internal/dev/testkit"
)

const withNetbootedWorker = highlyAvailable + "  - {name: ram, mac: '52:54:00:00:00:21'}\npools: [{name: general}]\n"

func TestStaleStateIsRefusedUntilCatchUp(t *testing.T) {
	for name, rolledBack := range map[string][]string{
		"seen in both": {"state"}, "seen in the output": {"state", "cluster.lock"}, "seen in the lock": {"state", "out"},
	} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				s := runningSite(t, withNetbootedWorker)
				backup, putBack := s.backUp(), setAside(t, s.file, rolledBack...)
				s.ok("replace ram --offline")
				s.ok("rotate general")
				putBack()
				for _, command := range []string{
					"render", "render w1", "diff", "verify", "arm ram", "certs renew", "rotate general", "revoke general", "replace w1 --offline", "remove w1", "upgrade --next",
					"restore --force " + backup + publishAt, "export iso --to " + t.TempDir(), "export ipxe --to " + t.TempDir(), "export terraform --to " + t.TempDir(),
				} {
					s.refuses(command, "the state is older than", "retired configs of general, ram", "--catch-up")
				}
				s.ok("status")
				s.backUp()

				s.ok("render --catch-up")
				assert.Contains(t, s.ok("explain ram"), "Config 2 of ram")
				s.ok("verify")
				s.ok("wait")
				assert.Equal(t, []string{"revoked.ram.1"}, s.fake.ConfigMaps("bootsmith"), "a pool's old config is revoked only on request")
			})
		})
	}
}

func TestOutputFromBeforeAColleaguesReplaceIsNotUsed(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, withNetbootedWorker)
		pull := setAside(t, s.file, "out")
		s.ok("replace ram --offline")
		pull()
		check := func() {
			s.refuses("arm ram", "ram: its config in", "is generation 1, which is retired")
			s.refuses("verify", "ram: its config in", "which is retired")
		}
		check()
		s.fails("export iso --to "+t.TempDir(), "out of date")

		// As on a boot server's host.
		putBack := setAside(t, s.file, "state")
		require.NoError(t, os.RemoveAll(beside(s.file, "state")))
		check()
		putBack()

		assert.Contains(t, s.ok("render w1"), "Removed "+outPath(s.file, "nodes", "ram.ign"))
		s.ok("render")
		s.ok("arm ram")
		assert.Contains(t, s.ok("replace ram --offline"), "ram is no longer armed")
	})
}

func TestRecoverKeepsRetiredConfigsRetired(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		oldConfigs := setAside(t, s.file, "out")
		s.ok("replace w1 --offline")
		oldConfigs()
		require.NoError(t, os.RemoveAll(beside(s.file, "state")))
		s.ok("recover " + outPath(s.file))
		s.ok("render")
		assert.Contains(t, s.ok("explain w1"), "Config 2 of w1")
	})
}

func TestFixedSettingsCannotChangeOnARunningCluster(t *testing.T) {
	for key, change := range map[string]string{
		"pods": "[10.32.0.0/16]", "services": "[10.96.0.0/16]", "nodeMask": "25", "dnsDomain": "prod.local", "cni": "calico",
	} {
		t.Run(key, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				edited := Pair + "network: {" + key + ": " + change + "}"
				s := bootSite(t, edited)
				s.edit(Pair)
				s.ok("render") // until the cluster is known to run, anything may change
				s.ok("wait")
				s.edit(edited)
				for _, command := range []string{"render", "diff", "replace w1 --force", "restore --force " + s.backUp() + publishAt} {
					s.refuses(command, s.file+":9:", "network."+key+" cannot change on a running cluster", "--migrated network."+key)
				}
				s.refuses("render --migrated etcd", "cannot change")
				s.ok("render --migrated network." + key)
				s.ok("render")
				s.edit(Pair)
				s.refuses("render", "cannot change")
				s.ok("refound --force")
				s.ok("render")
			})
		})
	}
}

func TestEtcdCannotMoveToNodesThatLackItsData(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"  - {name: w2}\n")
		onlyWorker := strings.Replace(Read(t, s.file), "name: w1,", "name: w1, roles: [worker, etcd],", 1)
		s.edit(onlyWorker)
		s.refuses("render", s.file+":8:16: the cluster's data is on cp1, and none of those nodes has the etcd role")

		// Rendering a member does not give it the data.
		s.replaceText("[control-plane]", "[control-plane, etcd]")
		s.ok("render")
		s.edit(onlyWorker)
		s.refuses("render", "the cluster's data is on cp1")
		s.replaceText("[control-plane]", "[control-plane, etcd]")
		s.provision("w1")
		s.ok("wait --timeout 30s")
		s.edit(onlyWorker)
		s.ok("render")
	})
}

func TestServeStopsHandingOutAConfigThatAPullHasRetired(t *testing.T) {
	t.Parallel()
	file := renderedCluster(t, Pair+"  - {name: deb, os: debian, mac: '52:54:00:00:00:22'}\n")
	mustRun(t, file, "arm", "deb")
	logged, log := io.Pipe()
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stop()
	serving.Go(func() {
		defer func() { _ = log.Close() }()
		cli.Run(ctx, cli.Environment{Stdout: io.Discard, Stderr: log}, strings.Fields("serve --address 127.0.0.1 --http-port 0 --https-port 0 -f "+file))
	})
	lines, server := bufio.NewScanner(logged), ""
	for server == "" && lines.Scan() {
		server = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	serving.Go(func() { _, _ = io.Copy(io.Discard, logged) })
	status := func() int {
		response, err := http.Get(server + "/nocloud/deb/user-data")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	assert.Equal(t, http.StatusOK, status())
	mustRun(t, file, "replace", "deb", "--offline", "-o", t.TempDir())
	assert.Equal(t, http.StatusServiceUnavailable, status())
}
