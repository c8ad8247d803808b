package ignition

import (
	"bytes"
	"encoding/json"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/spec/profile"
)

// keyPlaceholder stands for the recovery key in the part of a config that nodes share.
const keyPlaceholder = "data:,bootsmith-recovery-key"

// EncryptRoot returns the Butane patch that puts the root on LUKS. Encode gives it the node's own recovery key.
func EncryptRoot(root profile.Encryption) json.RawMessage {
	volume := map[string]any{
		"name":        root.Volume,
		"device":      root.Device,
		"label":       "luks-root",
		"wipe_volume": true,
		"discard":     true,
		"key_file":    map[string]string{"source": keyPlaceholder},
		// The key is random, so stretching it would only cost time and memory.
		"options": []string{"--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000"},
	}
	if root.Binding == "clevis" {
		volume["clevis"] = map[string]bool{"tpm2": true}
	}
	filesystem := map[string]any{
		"device":          "/dev/mapper/" + root.Volume,
		"format":          root.Filesystem,
		"label":           root.Label,
		"wipe_filesystem": true,
	}
	storage := map[string]any{"luks": []any{volume}, "filesystems": []any{filesystem}}
	patch, _ := json.Marshal(map[string]any{"storage": storage}) // of plain values
	return patch
}

// withRecoveryKey puts the key among a node's own files, if it has one, in the place of keyPlaceholder.
func withRecoveryKey(config []byte, own []nodefiles.File) []byte {
	// No user's text can hold this, as its quotes would be escaped.
	field := func(source string) []byte { return []byte(`"keyFile":{"source":"` + source + `"`) }
	for _, file := range own {
		if file.Path == nodefiles.RecoveryKeyPath {
			return bytes.Replace(config, field(keyPlaceholder), field(file.DataURL()), 1)
		}
	}
	return config
}
