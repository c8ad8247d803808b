// Package e2e tests rendered configs against the real software that consumes them.
package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

// needs lists what a test must have installed, beyond what an ordinary cluster needs.
// A test that uses another part stops the run, even if the cache has that part.
var needs = map[string]lab.Needs{
	lab.Benchmarks: anUpgrade,
	"TestApplyUpgradesThreeControlPlanesAndAWorker":     anUpgrade,
	"TestSoleMemberIsRestoredAndUpgradedThroughABackup": anUpgrade,
	"TestUpgradeReplacesOneMachineAtATime":              anUpgrade,
	"TestApplyUpgradesASingleControlPlane":              {Kubernetes: lab.NewestKubernetes},
	"TestSurvivesOnTheNewestKubernetes":                 {Kubernetes: lab.NewestKubernetes},

	"TestApplyChangesAClusterOfTheFirstReleaseWithNoOutage": uses(parts.FirstRelease),
	"TestApplyChangesAClusterOfTheLastReleaseWithNoOutage":  uses(parts.LastRelease),
	"TestSurvivesAsAClusterOfTheLastRelease":                uses(parts.LastRelease),

	"TestDefaultsKeepEachIdentityToItsMachine":  uses(parts.Helm, parts.MetricsServer),
	"TestDefaultsPassTheCISBenchmark":           uses(parts.KubeBench),
	"TestDefaultsReachAClusterOfTheLastRelease": uses(parts.LastRelease),

	"TestUpkeepBringsAClusterBackFromItsOwnUploads": uses(parts.MinIO, parts.BackupTools),
	"TestUpkeepPublishesAndWithdrawsPointers":       uses(parts.MinIO),

	"TestBadChangeDeletesNothingUnasked":    uses(parts.Helm),
	"TestBadChangeToTheClusterIsRolledBack": uses(parts.Helm),

	// inspect puts shellcheck on every machine.
	"TestChecksAgreeWithSystemdIgnitionAndCloudInit": uses(parts.Shellcheck),
	"TestPyYAMLReadsPatchedTextAsText":               uses(parts.Shellcheck),
	"TestRealConsumersAcceptTheSampleClusters":       uses(parts.Shellcheck),
	"TestRealConsumersRejectBrokenConfigs":           uses(parts.Shellcheck),
	"TestUsersTextReachesTheDiskUnchanged":           uses(parts.Shellcheck),
	"TestKubeadmAcceptsEveryAddressFamily":           usesEveryKubeadmAnd(parts.Shellcheck),
	"TestPatchOutlinesHoldOnlyRealKeys":              usesEveryKubeadmAnd(parts.Shellcheck),
	"TestRealConsumersAcceptEveryOSAndRole":          usesEveryKubeadmAnd(parts.Shellcheck),

	// A machine whose OS is "live" has the metal root.
	"TestInstallGuardSparesAnInstalledDisk":    uses(parts.MetalRoot, parts.Shellcheck),
	"TestRealReadersAcceptNetworkFiles":        uses(parts.MetalRoot),
	"TestRealTraitsOfAGatewayOutsideTheSubnet": uses(parts.MetalRoot),

	// A Served cluster's bundle holds the live system.
	"TestBIOSMachineRunsFromRAMThenInstallsOnce":       uses(parts.LiveSystem),
	"TestExportedTreeBootsThroughDnsmasq":              uses(parts.LiveSystem),
	"TestRealTraitsOfUsedDisksUnderUEFI":               uses(parts.LiveSystem),
	"TestUEFIMachineJoinsWithTheServerAsItsOnlySource": uses(parts.LiveSystem),
	"TestSiteInstallsChartsFromABundle":                uses(parts.LiveSystem, parts.Helm),

	"TestInstallerBootsFromTheServerWithSecureBoot":             uses(parts.LiveSystem, parts.MediaSystem, parts.BootLoaders),
	"TestInstallerBootsThroughTheBMCAndReinstallsAReplacedNode": uses(parts.LiveSystem),
	"TestInstallerEncryptsDisksForTheTPMAndTheRecoveryKey":      uses(parts.TPMSystem),
	"TestInstallerImagesMakeReadyWorkers":                       uses(parts.MediaSystem, parts.BootLoaders),
	"TestInstallerImageErasesNothingElse":                       uses(parts.MediaSystem, parts.BootLoaders),
	"TestInstallerReleasesAUsedDataDisk":                        uses(parts.TPMSystem),

	"TestOpenTofuReadsTheExportAndTheExamples":  uses(parts.OpenTofu),
	"TestPreinstalledBinariesAreUsedAndChecked": uses(parts.Kubernetes(parts.PackagedKubernetes[0])),
	"TestRealTraitsOfCloudImages":               uses(parts.Chrony),
	"TestSiteHasLoginsAnAuditLogAndCharts":      uses(parts.Helm),
	"TestSiteInstallsCiliumsRealChart":          uses(parts.Helm, parts.CiliumChart),
	"TestSiteKeepsDataDisksThroughAReinstall":   uses(parts.Filesystems),
	"TestSiteTakesADebianVirtualMachine":        uses(parts.VirtualRoot),

	"TestApplyChangesKeysDisksAndSysctlsInPlace": uses(parts.Filesystems),
}

var anUpgrade = lab.Needs{Kubernetes: []string{oldVersion, newVersion}}

func uses(list ...parts.Part) lab.Needs { return lab.Needs{Parts: list} }

func usesEveryKubeadmAnd(list ...parts.Part) lab.Needs {
	for _, version := range parts.PackagedKubernetes {
		list = append(list, parts.Kubernetes(version))
	}
	return uses(list...)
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
