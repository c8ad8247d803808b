package render

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/assets"
	"example.com/bootsmith/internal/nodeconfig/cloudinit"
	"example.com/bootsmith/internal/nodeconfig/ignition"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/internal/topology"
)

// addUserData sets the config's user data, compressing it only if the platform's limit requires that.
func (r *Renderer) addUserData(config *Config, node cluster.Node) error {
	platform := profile.Platforms()[r.topology.Platform]
	switch {
	case platform.UserDataLimit == 0:
		return nil
	case r.topology.UserData.Points(node):
		return r.setPointerUserData(config, node)
	case len(config.Data) <= platform.UserDataLimit, platform.TextOnly && !nodespec.UsesIgnition(node):
		config.UserData = config.Data
		return nil
	default:
		return setPackedUserData(config, node)
	}
}

// fits reports whether the platform accepts the config's user data. A platform with no limit has no user data.
func (r *Renderer) fits(config Config) bool {
	return len(config.UserData) <= profile.Platforms()[r.topology.Platform].UserDataLimit
}

func setPackedUserData(config *Config, node cluster.Node) (err error) {
	config.UserData, err = compress(config.Data)
	if err == nil && nodespec.UsesIgnition(node) {
		config.UserData, err = ignition.Wrap(config.UserData)
	}
	return err
}

func (r *Renderer) setPointerUserData(config *Config, node cluster.Node) (err error) {
	t, digest := r.topology, fmt.Sprintf("%x", sha256.Sum256(config.Data))
	// Named by its digest, so that a new upload never breaks a pointer in use.
	config.PublishAs = digest + path.Ext(config.File)
	pointer := nodefiles.Pointer{URL: t.UserData.Pointer + "/" + config.PublishAs, SHA256: digest}
	if strings.HasPrefix(pointer.URL, "https:") {
		for _, ca := range t.TrustedCAs {
			pointer.CAs += ca.Content
		}
	}
	if _, pointer.Proxy = t.ProxyURLs(); pointer.Proxy != "" {
		pointer.NoProxy = topology.Distinct(profile.Platforms()[t.Platform].MetadataAddresses, t.Proxy.NoProxy)
	}
	if nodespec.UsesIgnition(node) {
		config.UserData, err = ignition.Pointer(pointer)
	} else {
		config.UserData, err = cloudinit.Pointer(pointer, assets.Read("scripts/pointer.sh"))
	}
	return err
}

// exposesKeys reports whether the node's user data would show the cluster's keys to whoever may view its machine,
// although cluster.yaml has not accepted that.
func (r *Renderer) exposesKeys(node cluster.Node) bool {
	t := r.topology
	holdsKeys := node.Has(cluster.RoleControlPlane) || node.Has(cluster.RoleEtcd)
	return holdsKeys && profile.Platforms()[t.Platform].UserDataVisible && !t.UserData.Points(node) && !t.UserData.Inline
}

// userDataExposesKeys is the same for every node, so that it is reported once.
func (r *Renderer) userDataExposesKeys() error {
	t := r.topology
	var systems []string
	for _, node := range t.Configured() {
		systems = append(systems, node.OS)
	}
	message := "the user data of control planes and etcd members would hold the cluster's keys, and on " + t.Platform +
		" whoever may view a machine can read its user data"
	fix := "Add these two lines, with a URL that only your machines can read:\n" +
		"    userData:\n" +
		"      pointer: " + profile.Platforms()[t.Platform].ExamplePointer(t.Name, systems...) + "\n" +
		"  To accept the risk instead, set userData.inline to true."
	return cluster.Problems{t.ProblemAt(message, fix, "platform")}
}

func (r *Renderer) userDataTooLarge(config Config, node cluster.Node) error {
	t := r.topology
	message := fmt.Sprintf("the user data of %s is %d bytes at its smallest, but the limit on %s is %d",
		node.Name, len(config.UserData), t.Platform, profile.Platforms()[t.Platform].UserDataLimit)
	fix := "Set userData.pointer to a private URL under which you will publish the configs."
	switch {
	case t.UserData.Points(node):
		fix = "A pointer to an https URL includes trustedCAs. List only the CAs that its server needs, and add the others under files."
	case t.UserData.Pointer != "":
		fix = "Remove userData.pointerFor, so that this node gets a pointer too."
	case t.UserData.Inline:
		fix = "Remove userData.inline, and set userData.pointer to a private URL under which you will publish the configs."
	}
	list, index := "nodes", slices.IndexFunc(t.Nodes, func(n cluster.Node) bool { return n.Name == node.Name })
	if node.Pool {
		list, index = "pools", slices.IndexFunc(t.Pools, func(p cluster.Pool) bool { return p.Name == node.Name })
	}
	return cluster.Problems{t.ProblemAt(message, fix, list, index)}
}

var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestCompression) // fails only on a bad level
	return writer
}}

func compress(data []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&packed)
	// The keys come last. Flushing before them gives them their own Huffman table, which makes the output 3% smaller.
	keys := max(bytes.Index(data, []byte("PRIVATE")), 0)
	_, textErr := writer.Write(data[:keys])
	flushErr := writer.Flush()
	_, keysErr := writer.Write(data[keys:])
	err := errors.Join(textErr, flushErr, keysErr, writer.Close())
	return packed.Bytes(), err
}
