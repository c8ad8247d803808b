package cli_test

import (
	"context"
	"crypto/sha256"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

const aYear = 365 * 24 * time.Hour

// age lets years pass, in steps short enough for the control planes to renew their certificates.
func (s *site) age(years int) {
	for range years * 4 {
		s.fake.Skip(aYear / 4)
	}
}

// rotateAfterAYear makes the named CAs outlast the others.
func (s *site) rotateAfterAYear(names string) {
	s.age(1)
	s.ok("apply --yes")
	s.ok("certs rotate --yes " + names)
}

// comeBack boots every machine from its new config, and checks that the cluster is whole and has its Secret.
func (s *site) comeBack(names ...string) {
	s.Helper()
	s.ok("verify")
	s.provision(names...)
	s.ok("wait --timeout 2m")
	assert.NotNil(s, s.fake.Object("Secret", "default", "one"))
	s.ok("certs")
	s.ok("apply --yes")
	assert.Contains(s, s.ok("apply"), "Nothing to do.")
}

// dataDirOf returns what the disk of a member with the backup's data would hold.
func dataDirOf(t *testing.T, backup string) (dir, database string) {
	dir, database = t.TempDir(), Read(t, backup)
	database = database[:len(database)-sha256.Size]
	putFile(t, dir, "member/snap/db", database)
	return dir, database
}

func TestEveryCommandNamesTheWayBackFromAnExpiredCA(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+"pools: [{name: general}]\n")
		s.age(10)
		for _, command := range []string{
			"status", "wait", "render", "diff", "verify", "kubeconfig", "backup", "apply --yes", "upgrade",
			"certs", "certs --offline", "certs renew", "certs rotate --yes", "replace w1", "replace w1 --offline",
			"remove w1", "reboot w1", "logs w1", "rotate general",
		} {
			s.refuses(command, " expired on ", "run `bootsmith restore`", "/var/lib/etcd")
		}
		assert.Contains(t, s.run("certs --json").stdout, "the CA: the stored ca expired on")
	})
}

func TestRestoreReplacesExpiredCAs(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair+"pools: [{name: general}]\n")
		backup, before := s.backUp(), s.keysOnNode()
		s.age(10)
		putOldStateBack := setAside(t, s.file, "state")
		putCheckoutBack := setAside(t, s.file, "state", "cluster.lock", "out")
		s.refuses("restore "+backup+publishAt, "etcd still answers on cp1", "a copy of one member's /var/lib/etcd")
		s.refuses("restore "+backup+" --force", "Give --url")

		s.kill("cp1", "w1")
		// The second run finds no expired CA, and must give the same steps.
		for range 2 {
			said := s.ok("restore " + backup + " --offline" + publishAt)
			assert.Contains(t, said, "Provision every worker again")
			assert.Contains(t, said, "each pool's new config")
		}
		s.comeBack("cp1", "w1")
		for name, now := range s.keysOnNode() {
			assert.Equal(t, strings.HasSuffix(name, "ca"), now != before[name], name)
		}
		s.ok("certs rotate secrets --yes")
		assert.NotContains(t, s.ok("restore "+backup+" --force"+publishAt), "every worker")

		putOldStateBack()
		s.refuses("restore "+backup+" --force"+publishAt, "the state is older than")
		putCheckoutBack()
		s.fails("restore "+backup+publishAt, "If a colleague has restored the cluster, pull")
	})
}

func TestRestoreTakesAMembersDataDirectory(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		dir, database := dataDirOf(t, s.backUp())
		s.kill("cp1")
		restore := "restore " + dir + " --offline" + publishAt
		for _, test := range []struct{ database, want string }{
			{database[:3*4096], "is cut short"},
			{strings.Repeat("x", len(database)), "is damaged"},
			{"", "is damaged"},
		} {
			putFile(t, dir, "member/snap/db", test.database)
			s.refuses(restore, test.want)
		}
		s.refuses("restore "+t.TempDir()+publishAt, "has no member/snap/db")
		putFile(t, dir, "member/snap/db", database)
		s.refuses("restore "+filepath.Join(dir, "member/snap/db")+publishAt, "the whole directory")

		assert.Contains(t, s.ok(restore), "The snapshot has")
		assert.Equal(t, database, Read(t, filepath.Join(dir, "member/snap/db")))
		s.ok("verify")
	})
}

func TestBackupWorksWhileOnlyTheClusterCAHasExpired(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		old := s.backUp()
		s.rotateAfterAYear("etcd-ca front-proxy-ca")
		s.age(9)
		s.refuses("status", "the CA ca expired on", "run `bootsmith backup`, which still works")

		// The operator is hasty, and then thinks better of losing ten years of data.
		s.ok("restore " + old + " --force" + publishAt)
		copyPath(t, beside(s.file, "state/state.json.before-restore"), beside(s.file, "state/state.json"))
		s.ok("restore " + s.backUp() + " --force" + publishAt)
		s.kill("cp1", "w1")
		s.comeBack("cp1", "w1")
	})
}

func TestWorkersStayIfOnlyTheEtcdCAHasExpired(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.rotateAfterAYear("ca")
		backup := s.backUp()
		s.age(9)
		s.refuses("backup", "the CA etcd-ca expired on", "run `bootsmith restore`")
		s.kill("cp1")
		assert.NotContains(t, s.ok("restore "+backup+" --offline"+publishAt), "every worker")
		s.comeBack("cp1")
	})
}

func TestAnExpiredFrontProxyCAIsRotatedInPlace(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := changeableSite(t, Pair)
		s.rotateAfterAYear("ca etcd-ca")
		s.age(9)
		for _, command := range []string{"render", "certs"} {
			s.refuses(command, "run `bootsmith certs rotate front-proxy-ca`")
		}
		s.ok("render w1")
		s.ok("certs rotate front-proxy-ca --yes")
		s.ok("render")
		s.ok("verify")
		assert.NotContains(t, s.run("certs --json").stdout, "expired on")
	})
}

func TestACAThatExpiresDuringARotation(t *testing.T) {
	t.Run("before the new one issues", func(t *testing.T) {
		InVirtualTime(t, func(t *testing.T) {
			s := changeableSite(t, Pair)
			s.age(9)
			backup := s.backUp()
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			s.fake.OnRequest(func(r fakecluster.Request) {
				if _, script := r.Script(); script == "download" {
					interrupt()
				}
			})
			s.runUntil(ctx, "certs rotate")
			s.fake.OnRequest(nil)
			require.Contains(t, s.run("certs --offline").stdout, "pass 1 of 3")
			s.age(1)
			s.refuses("certs rotate", "run `bootsmith restore`")
			s.kill("cp1", "w1")
			s.ok("restore " + backup + " --offline" + publishAt)
			s.comeBack("cp1", "w1")
			assert.Contains(t, s.ok("certs rotate --yes"), "the rotation of service-account, secrets")
		})
	})
	t.Run("at the pause", func(t *testing.T) {
		InVirtualTime(t, func(t *testing.T) {
			s := changeableSite(t, Pair)
			s.age(9)
			s.pauses("certs rotate")
			s.age(1)
			s.refuses("certs rotate --abandon", "an old CA has expired")
			s.ok("certs rotate --yes")
			s.ok("verify")
		})
	})
}

func TestRefoundReplacesExpiredCAs(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.kill("cp1", "w1")
		s.age(10)
		s.refuses("refound", "is recorded as running")
		s.ok("refound --force")
		s.ok("render")
		s.ok("verify")
		s.provision("cp1", "w1")
		s.ok("wait --timeout 2m")
	})
}
