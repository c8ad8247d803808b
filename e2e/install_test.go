package e2e

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/e2e/lab"
)

const firstUse = `cd "$(mktemp -d)"; bootsmith init; bootsmith render; bootsmith verify`

func TestInstallFromThePackage(t *testing.T) {
	site := lab.NewSite(t)
	first, second := filepath.Join(site.Dir, "dist"), t.TempDir()
	sums := lab.Run(t, "../packaging/dist.sh", first, "linux/"+runtime.GOARCH)
	assert.Equal(t, sums, lab.Run(t, "sh", "-c", `umask 077; ../packaging/dist.sh "$@"`, "sh", second, "linux/"+runtime.GOARCH), "it is reproducible")

	m := site.NewMachine(t, "laptop", "debian", 11, []byte("#cloud-config\n{}\n"))
	m.AddToImage(filepath.Join(first, "bootsmith-"+runtime.GOARCH+".deb"), "/root/bootsmith.deb")
	m.PowerOn()
	on(t, m, "dpkg -i /root/bootsmith.deb")
	assert.Contains(t, on(t, m, firstUse), "nothing would fail")
	assert.Contains(t, on(t, m, "zcat /usr/share/man/man1/bootsmith-render.1.gz; cat /usr/share/bash-completion/completions/bootsmith"), "--running")

	on(t, m, `mkdir /var/lib/bootsmith-serve; cd /var/lib/bootsmith-serve
cat >cluster.yaml <<END
`+header("debian", "version: 1.36.4")+`nodes: [{name: cp1, roles: [control-plane], address: `+site.Address(12)+`, mac: "52:54:00:00:00:12"}]
END
bootsmith render; rm -r state`)
	lab.Eventually(t, lab.Patience, "the unit to serve", func() error {
		_, err := m.Try("systemctl daemon-reload; systemctl start bootsmith-serve; curl -fsS http://" + site.Address(11) + ":8080/healthz")
		return err
	})
}

func TestInstallFromAClone(t *testing.T) {
	said := lab.Run(t, "sh", "-ec", `git clone -q "file://$(git rev-parse --show-toplevel)" "$1/clone"; cd "$1/clone"
GOBIN=$1/bin go install ./cmd/bootsmith; PATH=$1/bin:$PATH; rm -rf "$1/clone"; export TMPDIR="$1"; `+firstUse, "sh", t.TempDir())
	assert.Contains(t, said, "nothing would fail")
}
