package cli_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/encoding/protowire"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/opensslfile"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/inspect/explain"
	"example.com/bootsmith/internal/nodeconfig/unpack"
)

const clusterCA = "/etc/kubernetes/pki/ca.crt"

// snapshotOf writes the parts of a snapshot that bootsmith reads. The lab restores real ones.
func snapshotOf(t *testing.T, file, version string, revocations ...string) string {
	objects := [][2]string{
		{"kube-system/extension-apiserver-authentication", renderedFile(t, file, "cp1", clusterCA)},
		{"kube-system/kubeadm-config", "kind: ClusterConfiguration\nkubernetesVersion: v" + version + "\n"},
	}
	for _, name := range revocations {
		objects = append(objects, [2]string{"bootsmith/" + name, "{}"})
	}
	revision := func(main int) []byte {
		return append(binary.BigEndian.AppendUint64(nil, uint64(main)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...)
	}
	path := filepath.Join(t.TempDir(), "backup.db")
	db, err := bolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bolt.Tx) error {
		_, err := tx.CreateBucket([]byte("meta"))
		require.NoError(t, err)
		revisions, err := tx.CreateBucket([]byte("key"))
		for i, object := range objects {
			pair := protowire.AppendString([]byte{1<<3 | 2}, "/registry/configmaps/"+object[0])
			pair = protowire.AppendString(append(pair, 2<<3, 7, 5<<3|2), object[1])
			require.NoError(t, revisions.Put(revision(i+1), pair))
		}
		require.NoError(t, revisions.Put(revision(1000), []byte{})) // from an earlier restore
		return err
	}))
	require.NoError(t, db.Close())
	sum := sha256.Sum256([]byte(Read(t, path)))
	rewrite(t, path, Read(t, path)+string(sum[:]))
	return path
}

func TestRestoreRendersNewControlPlaneAndEtcdConfigs(t *testing.T) {
	o := newOperator(t)
	t.Setenv(identityVariable, o.file)
	file := Write(t, mixed+encryptedTo(o))
	mustRun(t, file, "render")
	mustRun(t, file, "replace", "w1", "--offline")
	plain := Read(t, snapshotOf(t, file, "1.36.1", "revoked.cp2.4"))
	encrypted, err := agefile.Text([]byte(plain), []string{o.public})
	require.NoError(t, err)
	const etcdCA, env = "/etc/kubernetes/pki/etcd/ca.crt", "/etc/bootsmith/node.env"
	worker, oldCA := Read(t, outPath(file, "nodes", "w1.ign")), renderedFile(t, file, "e1", etcdCA)

	said := mustRun(t, file, "restore", Write(t, string(encrypted)), "--offline", "--url", "https://example.com/private/", "--for", "48h")
	files, err := filepath.Glob(outPath(file, "restore", "*"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	published := Read(t, files[0])
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(published)))
	name := "etcd-" + digest[:16] + ".db"
	assert.Contains(t, said, " at https://example.com/private/"+name+".")
	assert.Contains(t, said, "3 objects, at revision 1000")
	assert.Equal(t, name, filepath.Base(files[0]))
	assert.NotContains(t, published, "/registry/")
	key := unpack.Files{env: renderedFile(t, file, "e1", env)}.Setting("SNAPSHOT_KEY")
	decrypted, err := opensslfile.Reader(strings.NewReader(published), key)
	require.NoError(t, err)
	assert.NoError(t, iotest.TestReader(decrypted, []byte(plain)))
	assert.NotContains(t, said+mustRun(t, file, "explain", "e1")+Read(t, filepath.Join(filepath.Dir(file), "cluster.lock")), key)
	assert.Contains(t, renderedFile(t, file, "e1", env), `SNAPSHOT_SHA256="`+digest)
	assert.Contains(t, mustRun(t, file, "explain", "e1"), "it may restore the cluster from a snapshot")
	assert.Contains(t, mustRun(t, file, "explain", "cp2"), "Config 5 of cp2")
	assert.NotEqual(t, oldCA, renderedFile(t, file, "e1", etcdCA))
	assert.Equal(t, worker, Read(t, outPath(file, "nodes", "w1.ign")))
	for _, revoked := range []string{"w1.1", "cp1.1", "e2.1"} {
		assert.Contains(t, renderedFile(t, file, "cp2", "/etc/bootsmith/revocations.yaml"), "revoked."+revoked)
	}
	assert.NotContains(t, renderedFile(t, file, "cp2", "/etc/bootsmith/revocations.yaml"), "revoked.cp2", "the snapshot has those")
	assert.FileExists(t, filepath.Join(filepath.Dir(file), "state", "state.json.age.before-restore"))
	checkNoPlainKey(t, file)
	mustRun(t, file, "verify")
	assert.Empty(t, run(file, "verify", "--at", inDays(1)).stderr)
	assert.Contains(t, run(file, "verify", "--at", inDays(3)).stderr, "can then only join")

	assert.Contains(t, mustRun(t, file, "render"), "No config changed")
	assert.Contains(t, run(file, "refound").stderr, "is being restored")
	controlPlane := Read(t, outPath(file, "nodes", "cp1.ign"))
	mustRun(t, file, "replace", "w1", "--offline")
	assert.Equal(t, controlPlane, Read(t, outPath(file, "nodes", "cp1.ign")))

	// Without its snapshot, a founding member would start an empty cluster.
	require.NoError(t, os.RemoveAll(filepath.Join(filepath.Dir(file), "state")))
	mustRun(t, file, "recover", outPath(file))
	mustRun(t, file, "render")
	assert.Contains(t, renderedFile(t, file, "e1", env), `FOUNDERS=""`)
}

func TestDiffShowsNoKeyOfNodeEnv(t *testing.T) {
	file := Write(t, Pair)
	mustRun(t, file, "render")
	mustRun(t, file, "restore", snapshotOf(t, file, "1.36.4"), "--offline", "--url", "https://example.com/")
	env := nodefiles.File{Path: unpack.NodeEnv, Mode: 0o600, Content: renderedFile(t, file, "cp1", unpack.NodeEnv)}
	shown := strings.Join(explain.CompareFile(nodefiles.File{}, env).Lines, "\n")
	for _, name := range []string{"STATUS_KEY", "SNAPSHOT_KEY"} {
		assert.Contains(t, shown, name)
		assert.NotContains(t, shown, unpack.Files{env.Path: env.Content}.Setting(name)[:8])
	}
}

func TestRestoreRefusesBadInputAndChangesNothing(t *testing.T) {
	file, stranger := Write(t, Pair), Write(t, Pair)
	mustRun(t, file, "render")
	mustRun(t, stranger, "render")
	good := snapshotOf(t, file, "1.36.4")
	whole := Read(t, good)
	noise := strings.Repeat("x", 8192)
	sum := sha256.Sum256([]byte(noise))
	const url = " --url https://example.com/"
	cases := []struct{ arguments, want string }{
		{snapshotOf(t, stranger, "1.36.4") + url, "a snapshot of another cluster"},
		{snapshotOf(t, file, "1.34.3") + url, ":5:23: the snapshot is of Kubernetes 1.34.3"},
		{snapshotOf(t, file, "1.37.0") + url, ":5:23: the snapshot is of Kubernetes 1.37.0"},
		{Write(t, whole[:len(whole)-512]) + url, "checksum is missing or wrong"},
		{Write(t, whole[:9000]+"x"+whole[9001:]) + url, "checksum is missing or wrong"},
		{Write(t, "") + url, "checksum is missing or wrong"},
		{Write(t, noise+string(sum[:])) + url, "its database is damaged"},
		{"gone.db" + url, "no such file"},
		{good, "Give --url"},
		{good + " --url s3://bucket/", "--url takes"},
	}
	require.NoError(t, os.RemoveAll(outPath(file))) // as in a fresh clone
	for _, c := range cases {
		before := tree(t, file)
		r := run(file, strings.Fields("restore --offline "+c.arguments)...)
		assert.NotZero(t, r.status)
		assert.Contains(t, r.stderr, c.want)
		assert.Equal(t, before, tree(t, file), c.want)
	}
}

func TestCertsRenewSkipsCertificatesThatExpireWithTheirCA(t *testing.T) {
	file := Write(t, mixed)
	mustRun(t, file, "render")
	const keys = "/etc/kubernetes/pki/"
	enrol, serving := renderedFile(t, file, "w1", keys+"enrol.crt"), renderedFile(t, file, "w1", keys+"kubelet-server.crt")
	said := mustRun(t, file, "certs", "renew", "w1", "e1", "general")
	assert.Contains(t, said, "Reissued 1 certificate;")
	assert.Equal(t, 1, strings.Count(said, "Wrote"))
	assert.NotEqual(t, enrol, renderedFile(t, file, "w1", keys+"enrol.crt"))
	assert.Equal(t, serving, renderedFile(t, file, "w1", keys+"kubelet-server.crt"))
	mustRun(t, file, "certs", "renew")
	assert.Contains(t, mustRun(t, file, "explain", "cp1"), "it may bootstrap a new cluster")
	mustRun(t, file, "verify")
}
