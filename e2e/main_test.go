// Package e2e tests rendered configs against the real software that consumes them.
package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

// needs lists what a test must have installed, beyond what all tests get.
var needs = map[string]lab.Needs{
	"TestUpgradeReplacesOneMachineAtATime":                  {Kubernetes: []string{lab.OlderKubernetes}},
	"TestSoleMemberIsRestoredAndUpgradedThroughABackup":     {Kubernetes: []string{lab.OlderKubernetes}},
	"TestApplyUpgradesThreeControlPlanesAndAWorker":         {Kubernetes: []string{lab.OlderKubernetes}},
	"TestApplyUpgradesASingleControlPlane":                  {Kubernetes: lab.NewestKubernetes},
	"TestApplyChangesAClusterOfTheLastReleaseWithNoOutage":  {Parts: []parts.Part{parts.LastRelease}},
	"TestApplyChangesAClusterOfTheFirstReleaseWithNoOutage": {Parts: []parts.Part{parts.FirstRelease}},
	"TestSiteHasLoginsAnAuditLogAndCharts":                  {Parts: []parts.Part{parts.Helm}},
	"TestSiteInstallsChartsFromABundle":                     {Parts: []parts.Part{parts.Helm}},
	"TestSiteInstallsCiliumsRealChart":                      {Parts: []parts.Part{parts.Helm, parts.CiliumChart}},
	"TestSiteKeepsDataDisksThroughAReinstall":               {Parts: []parts.Part{parts.Filesystems}},
	"TestSiteTakesADebianVirtualMachine":                    {Parts: []parts.Part{parts.VirtualRoot}},
	lab.Benchmarks:                                          {Kubernetes: []string{lab.OlderKubernetes}},
	"TestSurvivesOnTheNewestKubernetes":                     {Kubernetes: lab.NewestKubernetes},
	"TestSurvivesAsAClusterOfTheLastRelease":                {Parts: []parts.Part{parts.LastRelease}},
}

func TestMain(m *testing.M) { lab.Main(m.Run, needs) }

// renderTestdata holds the clusters and CNI manifest outlines that the render package's tests also use.
const renderTestdata = "../render/testdata"

// on runs a script on a machine and returns its output. The test fails if the script does.
func on(t testing.TB, m *lab.Machine, script string) string {
	t.Helper()
	out, err := m.Try(script)
	require.NoError(t, err)
	return out
}

func kubectl(t *testing.T, c *lab.Cluster, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(args...)
	require.NoError(t, err)
	return out
}

func get(t *testing.T, c *lab.Cluster, namespace, object, path string) string {
	t.Helper()
	return kubectl(t, c, "get", "--namespace", namespace, object, "--output", "jsonpath="+path)
}
