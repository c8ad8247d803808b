package unpack

import (
	"crypto/x509"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/topology"
	"example.com/bootsmith/pki"
)

// Keys returns the files under /etc/kubernetes/pki, by their paths relative to that directory.
func (f Files) Keys() map[string]string {
	keys := map[string]string{}
	for path, text := range f {
		if name, ok := strings.CutPrefix(path, kube.PKIDir); ok {
			keys[name] = text
		}
	}
	return keys
}

// Setting returns the value of a variable in node.env.
func (f Files) Setting(name string) string {
	_, rest, _ := strings.Cut("\n"+f[NodeEnv], "\n"+name+`="`)
	line, _, _ := strings.Cut(rest, "\n")
	return unescape.Replace(strings.TrimSuffix(line, `"`))
}

var unescape = strings.NewReplacer(`\\`, `\`, `\`, "")

// Time returns the value of a timestamp variable in node.env, or the zero time if it is not set.
func (f Files) Time(name string) time.Time {
	if seconds, _ := strconv.ParseInt(f.Setting(name), 10, 64); seconds > 0 {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Time{}
}

func (f Files) Has(role cluster.Role) bool {
	return slices.Contains(strings.Fields(f.Setting("ROLES")), string(role))
}

// Certificate returns the first certificate in a file, or nil.
func (f Files) Certificate(path string) *x509.Certificate { return kube.FirstCertificate(f[path]) }

// Node returns the node's name, or "" if bootsmith did not provision the node.
func (f Files) Node() string {
	// kubeadm's own kubelets keep their certificates elsewhere.
	if f[NodeEnv] == "" {
		if certificate := f.Certificate(kube.PKIDir + "kubelet-server.crt"); certificate != nil {
			return strings.TrimPrefix(certificate.Subject.CommonName, "system:node:")
		}
	}
	return f.Setting("NODE_NAME")
}

// Credentials recovers the credentials that the config was rendered from. It keeps the founding window only if
// the etcd members are unchanged and the config is not a restore. Without its snapshot, a restore config would
// bootstrap an empty cluster.
func (f Files) Credentials(t *topology.Topology) pki.Credentials {
	held := pki.Credentials{Files: f.Keys(), EncryptionKeys: kubeadm.EncryptionKeys(f[kubeadm.EncryptionConfig])}
	held.RecoveryKey = strings.TrimSpace(f[nodefiles.RecoveryKeyPath])
	held.KeyEpoch, _ = strconv.Atoi(f.Setting("KEY_EPOCH")) // 0 before the first rotation
	if _, generation, ok := kube.ParseRevocation(f.Setting("REVOCATION")); ok {
		held.Generation = generation
	}
	if f.Setting("FOUNDERS") == t.Founders() && f.Setting("SNAPSHOT_URL") == "" {
		held.FoundUntil = f.Time("FOUND_UNTIL")
	}
	return held
}
