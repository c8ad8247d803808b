package render_test

import (
	"crypto/x509"
	"encoding/pem"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files")

const goldenCluster = Header + `endpoint: {vip: 10.0.0.10}
ntp: [ntp.example.com]
nodes:
  - {name: control-plane, roles: [control-plane, etcd], address: 10.0.0.11}
  - {name: etcd, roles: [etcd], address: 10.0.0.12}
  - {name: etcd-2, roles: [etcd], address: 10.0.0.13}
  - {name: worker, address: 10.0.0.21, labels: {rack: "07"}, taints: [dedicated=db:NoSchedule]}
`

func TestGolden(t *testing.T) {
	for system := range profile.OSes() {
		all := machines(t, on(system, "metal", goldenCluster))
		for _, role := range []string{"control-plane", "etcd", "worker"} {
			file, got := filepath.Join("testdata", "golden", system+"-"+role+".txt"), listing(t, all[role])
			if *updateGolden {
				require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
			}
			assert.Equal(t, Read(t, file), got, "if this change is meant, run: go test ./render -update")
		}
	}
}

// random matches the values that change with each new set of keys.
var random = regexp.MustCompile(`(FOUNDING_ID="|STATUS_KEY="|token=bootsmith-|secret: )[^"\n]+|(secret: )"[^"]+"`)

// listing returns a node's files and units as text, with keys masked and certificates summarized.
func listing(t *testing.T, m Machine) string {
	var text strings.Builder
	fmt.Fprintf(&text, "enabled: %s\nmasked: %s\n", strings.Join(m.Enabled, " "), strings.Join(m.Masked, " "))
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		content := random.ReplaceAllString(m.Files[name].Content, "$1$2(random)")
		switch block, _ := pem.Decode([]byte(content)); {
		case path.Ext(name) == ".sh":
			content = "(templates/scripts/" + path.Base(name) + ")\n"
		case block != nil && block.Type == "CERTIFICATE":
			c, err := x509.ParseCertificate(block.Bytes)
			require.NoError(t, err)
			content = fmt.Sprintf("(%s from %s until %s, for %v %v)\n", c.Subject, c.Issuer, c.NotAfter.Format("2006-01-02"), c.DNSNames, c.IPAddresses)
		case block != nil:
			content = "(" + block.Type + ")\n"
		}
		fmt.Fprintf(&text, "\n-- %s %04o --\n%s", name, m.Files[name].Mode, content)
	}
	return text.String()
}
