package cli_test

import (
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/nodeconfig/unpack"
	"example.com/bootsmith/internal/nodespec"
)

// reportFiles stands in for report.sh.
func reportFiles(t testing.TB, fake *fakecluster.Cluster, file, name, edited string) {
	config, err := unpack.ConfigFile(outPath(file, "nodes", name+".ign"))
	require.NoError(t, err)
	hash := sha256.New()
	for _, path := range nodefiles.ParseInventory(config.Files[nodefiles.InventoryPath]).Paths {
		_, _ = fmt.Fprintf(hash, "%o\n%s", uint32(config.Modes[path]), nodespec.WithoutFirstBootLines(path, config.Files[path]))
	}
	written := fmt.Sprintf("%.8x", hash.Sum(nil))
	fake.UpdateNode(name, func(node *core.Node) {
		node.Annotations = map[string]string{"bootsmith/files": written + " " + written + edited}
	})
}

func TestStatusShowsWhoseConfigIsCurrent(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"  - {name: w2}\n  - {name: w3}\n")
		reportFiles(t, s.fake, s.file, "cp1", "")
		reportFiles(t, s.fake, s.file, "w1", "")
		reportFiles(t, s.fake, s.file, "w2", "edited")
		s.edit(Read(t, s.file) + "files: [{path: /etc/motd, content: a, nodes: [w1]}]")
		assert.Regexp(t, `cp1 .* current .*\nw1 .* outdated .*\nw2 .* modified .*\nw3 .* unknown `, s.ok("status"))
	})
}

func manyWorkers(count int) string {
	var text strings.Builder
	text.WriteString(Pair)
	for i := range count {
		fmt.Fprintf(&text, "  - {name: n%d, address: 10.1.%d.%d}\n", i, i/250, i%250+1)
	}
	return text.String() + "network: {pods: [100.64.0.0/10]}\n"
}

func TestApplyInALargeClusterInspectsOnlyWorkersThatReportADifference(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, manyWorkers(50))
		for i := range 50 {
			reportFiles(t, s.fake, s.file, fmt.Sprint("n", i), map[int]string{7: "edited"}[i])
		}
		before := tree(t, s.file)
		s.ok("apply --dry-run")
		assert.ElementsMatch(t, []string{"cp1", "w1", "n7"}, s.ran("inspect"))
		assert.Equal(t, before, tree(t, s.file))
	})
}

func TestApplyAsksFirstAndNamesWhatItLeavesOut(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(Pair + "  - {name: w2}\n")
		s.fails("apply w2", "w2: must be provisioned", "add --yes")
		assert.NoFileExists(t, outPath(s.file, "nodes", "w2.ign"))
		s.fails("apply w2 --yes --provision false", "the command to provision it failed")
		s.fails("apply w2 --yes", "w2 must be provisioned", "--provision")
		s.fails("apply w9", "has no node")
		assert.Contains(t, s.run("apply w2 --dry-run --json").stdout, `"cost": "new"`)
	})
}

func TestApplyProvisionsANewNodeWhileNoOtherRolloutCanStart(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(Pair + "  - {name: w2, address: 10.0.0.22}\n")
		handed := s.file + ".handed"
		// The machine boots at the first request after the command has run, which also shows that the rollout is under way.
		var once sync.Once
		provisioned := make(chan struct{})
		s.fake.OnRequest(func(request fakecluster.Request) {
			if _, err := os.Stat(handed); err == nil && request.Method == http.MethodGet {
				once.Do(func() { close(provisioned) })
			}
		})
		done := make(chan result)
		go func() {
			done <- runIn(context.Background(), cli.Environment{Network: s.fake.Network()}, s.file, "apply", "w2", "--yes", "--provision",
				`echo "$BOOTSMITH_NODE $BOOTSMITH_ADDRESS $BOOTSMITH_CONFIG" >`+handed)
		}()
		select {
		case <-provisioned:
		case r := <-done:
			require.FailNow(t, r.stderr)
		}
		s.fails("reboot w1", "another rollout is under way, by process")
		s.provision("w2")
		assert.Contains(t, (<-done).stdout, "w2: up to date")
		assert.Equal(t, "w2 10.0.0.22 "+outPath(s.file, "nodes", "w2.ign")+"\n", Read(t, handed))
	})
}

func TestRebootAndLogsRefuseWhatTheyCannotReach(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, highlyAvailable)
		s.kill("w1")
		s.fails("logs w1", "cannot reach w1")
		s.fails("reboot cp1 w1", "cannot reach w1")
		s.fails("reboot cp11", "Did you mean cp1?")
		assert.False(t, s.fake.Node("cp1").Spec.Unschedulable)
	})
}

func TestSupportWorksWithTheAPIDownAndHoldsNoSecret(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+`files: [{path: /etc/a, content: hunter2, mode: '0600'}, {path: /etc/b, content: a tulip-one here}]
manifests: [{secret: "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: dHVsaXAtb25l}}"}]
proxy: {http: 'http://a:hunter2@proxy'}`)
		s.fake.Machine("cp1").PowerOff()
		s.ok("support --to " + s.file + ".tgz")
		s.fails("support --to "+s.file+".tgz", "exists")
		archive, err := os.Open(s.file + ".tgz")
		require.NoError(t, err)
		defer func() { _ = archive.Close() }()
		unzipped, err := gzip.NewReader(archive)
		require.NoError(t, err)
		all, err := io.ReadAll(unzipped)
		require.NoError(t, err)
		assert.Contains(t, string(all), "test-support/configs/cp1.txt")
		assert.Contains(t, string(all), `"ready": false`)
		assert.Contains(t, string(all), "a (masked) here")
		assert.NotRegexp(t, "hunter2|tulip|PRIVATE KEY", string(all))
	})
}

// BenchmarkPlan plans 5,000 workers that are up to date. The fake cluster runs in the same process.
func BenchmarkPlan(b *testing.B) {
	file, fake := Write(b, manyWorkers(5000)), fakecluster.New(b)
	require.Zero(b, run(file, "render").status)
	fake.Boot([]byte(Read(b, outPath(file, "nodes", "cp1.ign"))))
	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprint("n", i))
	}
	fake.AddWorkers(names, "1.36.4")
	for _, name := range names {
		reportFiles(b, fake, file, name, "")
	}
	defer reportPeakMemory(b)()
	for b.Loop() {
		r := runIn(b.Context(), cli.Environment{Network: fake.Network()}, file, "apply", "--dry-run")
		require.Contains(b, r.stdout, "and 4990 more: up to date", r.stderr)
	}
}

// reportPeakMemory samples what the process holds from now on, which includes the fake cluster.
func reportPeakMemory(b *testing.B) (stop func()) {
	debug.FreeOSMemory()
	ctx, cancel := context.WithCancel(b.Context())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		var memory runtime.MemStats
		var peak uint64
		for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.Sys-memory.HeapReleased)
		}
		b.ReportMetric(float64(peak>>20), "MiB")
	})
	return func() {
		cancel()
		sampling.Wait()
	}
}
