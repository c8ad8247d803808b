//go:build linux

package scratchroot

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/opensslfile"
	"example.com/bootsmith/internal/nodeconfig/assets"
)

// restoreFrom runs restore.sh on a member whose config pins one file, while its server has another or the same.
func restoreFrom(r *root, key, pinned, served string) result {
	r.play("curl", func(c call) reply {
		r.write(c.after("-o")[0], served)
		return reply{}
	})
	r.write("/etc/bootsmith/etcd-restore.yaml", "name: AT_BOOT_POD\n")
	r.afterSleep = func() {
		if pod, started := strings.CutPrefix(r.read(manifest("etcd-restore")), "name: "); started {
			r.write("/var/lib/etcd/restore/"+pod+"/member", r.read("/var/lib/etcd/restore/snapshot"))
			r.write("/var/log/pods/kube-system_"+pod+"-cp1_1/restored/0.log", "")
		}
	}
	const settings = "export SNAPSHOT_URL=https://example.com/a SNAPSHOT_SHA256=%x SNAPSHOT_KEY=%s\n"
	return r.run(fmt.Sprintf(settings, sha256.Sum256([]byte(pinned)), key)+assets.Read("scripts/restore.sh"), nil, "etcd:1")
}

func TestMemberDecryptsOnlyThePinnedSnapshot(t *testing.T) {
	t.Parallel()
	const data, restored = "etcd's data", "/var/lib/etcd/restore/ready/member"
	var file strings.Builder
	require.NoError(t, opensslfile.Encrypt(&file, strings.NewReader(data), testKey, opensslfile.Salt{}))
	encrypted := file.String()
	for name, test := range map[string]struct{ key, pinned, served, tool, said, want string }{
		"encrypted":           {testKey, encrypted, encrypted, "openssl", "", data},
		"of an older release": {"", data, data, "cat", "", data},
		"changed":             {testKey, encrypted, encrypted + "x", "openssl", "refused the snapshot", absent},
		"with no openssl":     {testKey, encrypted, encrypted, "cat", "this image has no openssl", absent},
	} {
		r := newRoot(t)
		r.install(test.tool)
		assert.Contains(t, restoreFrom(r, test.key, test.pinned, test.served).stderr, test.said, name)
		assert.Equal(t, test.want, r.read(restored), name)
	}
}
