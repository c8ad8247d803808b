package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

func addKubeBench(t *testing.T, m *lab.Machine) {
	m.AddToImage(parts.KubeBench.Path("bin", "kube-bench"), "usr/bin/kube-bench")
	files := os.DirFS(parts.KubeBench.Path("cfg"))
	names, err := fs.Glob(files, "cis-1.12/*.yaml")
	require.NoError(t, err)
	for _, name := range append(names, "config.yaml") {
		m.AddToImage(parts.KubeBench.Path("cfg", name), "usr/share/kube-bench/"+name)
	}
}

// benchmark returns the scored controls that fail on the control plane or the worker.
// The manual must list those, and the unscored ones that kube-bench has a test for and warns of.
func benchmark(t *testing.T, c *lab.Cluster) (failed []string) {
	time.Sleep(6 * time.Second) // watch.sh tightens some modes in its first round
	scored := 0
	var warned []string
	for name, targets := range map[string]string{"cp1": "master,etcd,controlplane,node", "w1": "node"} {
		var report struct {
			Controls []struct {
				Tests []struct {
					Results []struct {
						Number       string `json:"test_number"`
						Status, Type string
						Scored       bool
					}
				}
			}
		}
		output := on(t, c.Machines[name], "kube-bench run --benchmark cis-1.12 --config-dir /usr/share/kube-bench --json --targets "+targets)
		require.NoError(t, json.Unmarshal([]byte(output), &report))
		for _, control := range report.Controls {
			for _, group := range control.Tests {
				for _, result := range group.Results {
					switch {
					case result.Type == "manual":
					case result.Scored && result.Status == "PASS":
						scored++
					case result.Scored:
						failed = append(failed, result.Number)
					case result.Status != "PASS":
						warned = append(warned, result.Number)
					}
				}
			}
		}
	}
	slices.Sort(failed)
	slices.Sort(warned)
	failed, warned = slices.Compact(failed), slices.Compact(warned)
	t.Logf("%d scored checks pass on the two nodes; these fail: %v; these unscored ones warn: %v", scored, failed, warned)
	require.Greater(t, scored, 60)
	manual, err := os.ReadFile("../docs/hardening.md")
	assert.NoError(t, err)
	for _, number := range slices.Concat(failed, warned) {
		assert.Regexp(t, `\| [0-9., ]*\b`+number+`\b[0-9., ]* \|`, string(manual), "the manual lists each control that is left")
	}
	return failed
}

const privilegedPod = `---
{apiVersion: v1, kind: Pod, metadata: {name: privileged}, spec: {containers: [{name: main, image: any, securityContext: {privileged: true}}]}}`

func checkDefaults(t *testing.T, c *lab.Cluster) {
	t.Helper()
	cp1 := c.Machines["cp1"]
	for path, status := range map[string]string{"livez": "200", "readyz": "200", "healthz": "200", "version": "401", "api": "401"} {
		assert.Equal(t, status, on(t, cp1, "curl -sk -o /dev/null -w '%{http_code}' https://localhost:6443/"+path), path)
	}
	_, err := c.Kubectl("get", "--raw", "/debug/pprof/heap")
	assert.ErrorContains(t, err, "NotFound")
	for _, port := range []string{"6443", "10250", "10257", "10259"} {
		const tryCiphers = "curl -sSk -o /dev/null --tls-max 1.2 --ciphers %s https://127.0.0.1:%s/healthz"
		on(t, cp1, fmt.Sprintf(tryCiphers, "AESGCM", port))
		_, err := cp1.Try(fmt.Sprintf(tryCiphers, "ECDHE+SHA1", port))
		assert.ErrorContains(t, err, "handshake failure", port)
	}
	_, err = c.KubectlWithInput(privilegedPod, "create", "--dry-run=server", "--warnings-as-errors", "-f", "-")
	assert.ErrorContains(t, err, `would violate PodSecurity "baseline:latest"`)
	on(t, cp1, `grep -q '"name":"privileged".*pod-security.kubernetes.io/audit-violations' /var/log/kubernetes/audit/audit.log`)
}

func TestDefaultsPassTheCISBenchmark(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(1), lab.Node{Name: "w1", Host: 21, OS: "debian"})})
	for _, m := range c.Machines {
		addKubeBench(t, m)
	}
	c.PowerOn()
	waitReady(t, c)
	scrape := func(url string) (status string) {
		return on(t, c.Machines["w1"], "curl -sk -m 5 -o /dev/null -w '%{http_code}' "+strings.Replace(url, "HOST", c.Address(11), 1)+" || true")
	}
	metrics := map[string]string{
		"http://HOST:2381/metrics": "200", "http://HOST:10249/metrics": "200",
		"https://HOST:10257/metrics": "403", "https://HOST:10259/metrics": "403", // with no token
		"http://HOST:2381/v3/kv/range -d {}": "404",
	}
	t.Run("by default", func(t *testing.T) {
		checkDefaults(t, c)
		failed := benchmark(t, c)
		assert.Equal(t, []string{"1.1.12", "1.2.30"}, failed)
		for url := range metrics {
			assert.Equal(t, "000", scrape(url), url)
		}
	})
	checkHardened := func(t *testing.T) {
		failed := benchmark(t, c)
		assert.Empty(t, failed)
		_, err := c.KubectlWithInput(privilegedPod, "create", "--dry-run=server", "-f", "-")
		assert.ErrorContains(t, err, `violates PodSecurity "baseline:latest"`)
		checkServiceAcrossNodes(t, c, "cp1", "w1")
		checkUpToDate(t, c)
	}
	step := inOrder(t)
	step("after apply of hardening", func(t *testing.T) {
		c.More = "hardening: cis\n"
		assert.Contains(t, applyNow(t, c), "Pod Security refuses new pods")
		checkHardened(t)
	})
	step("one key exposes the metrics, and no data", func(t *testing.T) {
		c.More += "exposeMetrics: true\n"
		applyNow(t, c)
		for url, status := range metrics {
			assert.Equal(t, status, scrape(url), url)
		}
	})
	for _, m := range c.Machines {
		m.PowerOff()
	}
	step("at a first boot with hardening", func(t *testing.T) {
		c = lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "debian", Nodes: append(controlPlanes(1), lab.Node{Name: "w1", Host: 21, OS: "fcos"}), More: "hardening: cis\n"})
		for _, m := range c.Machines {
			addKubeBench(t, m)
		}
		c.PowerOn()
		waitReady(t, c)
		applyNow(t, c)
		checkHardened(t)
	})
}
