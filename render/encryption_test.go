package render_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

const (
	encrypted = "encryption: tpm2\n"
	// Two workers that share all that nodes can share.
	twoWorkers = Pair + "  - {name: w2, address: 10.0.0.22}\n"
)

func storageOf(t *testing.T, config render.Config) types.Storage {
	var parsed types.Config
	require.NoError(t, json.Unmarshal(config.Data, &parsed))
	return parsed.Storage
}

func TestEachConfigHoldsOnlyItsOwnRecoveryKey(t *testing.T) {
	// The second volume's key is the text that stands for the root's until a node's own is known.
	const decoy = `patches: [{butane: {storage: {luks: [{name: a, device: /dev/sdb, key_file: {source: "data:,bootsmith-recovery-key"}}]}}}]`
	for _, system := range []string{"fcos", "flatcar"} {
		var state pki.State
		configs := renderAll(t, on(system, "metal", twoWorkers)+encrypted+decoy, &state)
		for name, config := range configs {
			key := state.RecoveryKey(name)
			require.Regexp(t, `^\w{8}(-\w{8}){7}$`, key)
			assert.Equal(t, File{Mode: 0o600, Content: key}, Decode(t, config.Data).Files["/etc/bootsmith/recovery.key"])
			volumes := storageOf(t, config).Luks
			assert.Equal(t, "data:,"+key, *volumes[0].KeyFile.Source)
			assert.Equal(t, "data:,bootsmith-recovery-key", *volumes[1].KeyFile.Source)
			for other, config := range configs {
				assert.Equal(t, other == name, strings.Contains(string(config.Data), key), "%s in %s", name, other)
			}
		}
	}
}

func TestFedoraCoreOSGetsTheRootThatButaneWouldMake(t *testing.T) {
	ours := storageOf(t, renderAll(t, Pair+encrypted, &pki.State{})["w1"])
	patched := Pair + "patches: [{butane: {boot_device: {luks: {tpm2: true, discard: true}}}}]"
	butanes := storageOf(t, renderAll(t, patched, &pki.State{})["w1"])
	ours.Luks[0].KeyFile, ours.Luks[0].Options = types.Resource{}, nil
	assert.Equal(t, butanes.Luks, ours.Luks)
	assert.Equal(t, butanes.Filesystems, ours.Filesystems)
}

func TestFlatcarGetsTheNamesThatItsInitramfsLooksFor(t *testing.T) {
	storage := storageOf(t, renderAll(t, on("flatcar", "metal", Pair)+encrypted, &pki.State{})["w1"])
	assert.Equal(t, "/dev/disk/by-partlabel/ROOT", *storage.Luks[0].Device)
	assert.False(t, storage.Luks[0].Clevis.IsPresent())
	assert.Equal(t, "/dev/mapper/rootencrypted", storage.Filesystems[0].Device)
	assert.Equal(t, "ROOT", *storage.Filesystems[0].Label)
}

func TestTurningEncryptionOffLeavesNoTraceInAConfigAndKeepsTheKeys(t *testing.T) {
	var state pki.State
	before := renderAll(t, Pair, &state)
	assert.Empty(t, state.RecoveryKey("w1"))
	assert.NotRegexp(t, "(?i)luks|recovery|bootsmith-encryption", string(before["w1"].Data))
	on := renderAll(t, Pair+encrypted, &state)
	assert.Equal(t, before, renderAll(t, Pair, &state))
	assert.Equal(t, on, renderAll(t, Pair+encrypted, &state))
}
