package render

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/ignition"
	"example.com/bootsmith/internal/profile"
)

// addUserData packs the config only as far as the platform's limit demands.
func (r *Renderer) addUserData(config *Config, node cluster.Node) (err error) {
	t := r.topology
	platform := profile.Platforms()[t.Platform]
	switch {
	case platform.UserDataLimit == 0:
		return nil
	case t.UserData.Pointer != "":
		// Named by its digest, so that a new upload never breaks a pointer in use.
		config.PublishAs = fmt.Sprintf("%x.ign", sha256.Sum256(config.Data))
		config.UserData, err = ignition.Pointer(t.UserData.Pointer+"/"+config.PublishAs, config.Data)
	case len(config.Data) <= platform.UserDataLimit, platform.TextOnly && !usesIgnition(node):
		config.UserData = config.Data
	default:
		if config.UserData, err = compress(config.Data); err == nil && usesIgnition(node) {
			config.UserData, err = ignition.Wrap(config.UserData)
		}
	}
	if err != nil || len(config.UserData) <= platform.UserDataLimit {
		return err
	}
	fix := "Give large manifests by url, and have a unit fetch large files. (userData.pointer is for fcos and flatcar only.)"
	if usesIgnition(node) {
		fix = "Set userData.pointer to a private URL under which you will publish the configs."
	}
	index := slices.IndexFunc(t.Nodes, func(n cluster.Node) bool { return n.Name == node.Name })
	return cluster.Problems{t.ProblemAt(
		fmt.Sprintf("the user data of %s is %d bytes at its smallest, and %s takes %d", node.Name, len(config.UserData), t.Platform, platform.UserDataLimit),
		fix, "nodes", index)}
}

func compress(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // fails only on a bad level
	// The keys come last, and a block of their own gives them a code table of their own: 3% smaller.
	keys := max(bytes.Index(data, []byte("PRIVATE")), 0)
	_, textErr := writer.Write(data[:keys])
	flushErr := writer.Flush()
	_, keysErr := writer.Write(data[keys:])
	err := errors.Join(textErr, flushErr, keysErr, writer.Close())
	return packed.Bytes(), err
}
