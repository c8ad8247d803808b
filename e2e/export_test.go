package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/e2e/parts"
)

func tofu(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := lab.Try(append([]string{"env", "-i", "HOME=" + t.TempDir(), parts.OpenTofu.Path("bin", "tofu"), "-chdir=" + dir}, args...)...)
	require.NoError(t, err)
	return out
}

func read(t *testing.T, elem ...string) string {
	data, err := os.ReadFile(filepath.Join(elem...))
	require.NoError(t, err)
	return string(data)
}

const readExport = `
resource "terraform_data" "machine" {
  for_each = merge(local.bootsmith.nodes, local.bootsmith.pools)
  input    = "${coalesce(each.value.address, "none")} ${filesha256(each.value.user_data_file) == each.value.user_data_sha256}"
}
output "machines" {
  value = { for name, machine in terraform_data.machine : name => machine.output }
}
`

func TestOpenTofuReadsTheExportAndTheExamples(t *testing.T) {
	for platform, instance := range map[string]string{"gce": "google_compute_instance", "openstack": "openstack_compute_instance_v2"} {
		example := filepath.Join("..", "examples", platform)
		dir := render(t, read(t, example, "cluster.yaml"))
		// The name of a folder is text, whatever it looks like.
		out, module := filepath.Join(dir, "${o}%{ut}"), filepath.Join(dir, "infra", "prod")
		require.NoError(t, os.Rename(filepath.Join(dir, "out"), out))
		lab.Run(t, lab.Bootsmith(), "export", "terraform", "-f", filepath.Join(dir, "cluster.yaml"), "-o", out, "--to", module)
		require.NoError(t, os.WriteFile(filepath.Join(module, "main.tf"), []byte(readExport), 0o644))
		tofu(t, module, "apply", "-auto-approve")
		assert.JSONEq(t, `{"demo-cp1": "10.0.0.11 true", "demo-cp2": "10.0.0.12 true", "demo-cp3": "10.0.0.13 true", "general": "none true"}`,
			tofu(t, module, "output", "-json", "machines"))

		// With no provider, OpenTofu can parse an example, and work out its variables and locals.
		tofu(t, example, "fmt", "-check")
		main := read(t, example, "main.tf")
		var own strings.Builder
		for _, block := range regexp.MustCompile(`(?ms)^(variable|locals) .*?^}\n`).FindAllString(main, -1) {
			own.WriteString(block)
		}
		require.NoError(t, os.WriteFile(filepath.Join(module, "example.tf"), []byte(own.String()), 0o644))
		variables := `{"project": "p", "operator_ranges": ["192.0.2.0/24"], "image": "i", "flavor": "f", "pointer_bucket": "b"}`
		require.NoError(t, os.WriteFile(filepath.Join(module, "terraform.tfvars.json"), []byte(variables), 0o644))
		tofu(t, module, "plan")
		assert.Regexp(t, `ignore_changes = \[(metadata|user_data), `, regexp.MustCompile(`(?ms)^resource "`+instance+`" "node" .*?^}`).FindString(main))
	}
}

// The host cannot mount ISO 9660, so libarchive unpacks each disk for cloud-init's own readers.
func TestSeedDisksAreReadByCloudInit(t *testing.T) {
	site := lab.NewSite(t)
	dir := render(t, header("debian", "version: 1.36.4")+"nodes: [{name: cp1.example.com, roles: [control-plane]}]")
	for _, disk := range []struct{ layout, label, seed, dataSource string }{
		{"nocloud", "CIDATA", "nocloud-net", "NoCloud"}, {"config-drive", "config-2", "config_drive", "ConfigDrive"},
	} {
		to := filepath.Join(dir, disk.layout)
		lab.Run(t, lab.Bootsmith(), "export", "iso", "-f", filepath.Join(dir, "cluster.yaml"), "--layout", disk.layout, "--to", to)
		iso := filepath.Join(to, "cp1.example.com.iso")
		facts, err := lab.Try("sh", "-ec", `stat -c %a "$0"; blkid -p -o value -s LABEL -s TYPE "$0"; ls -A "${0%/*}"`, iso)
		require.NoError(t, err)
		assert.Equal(t, []string{"600", disk.label, "iso9660", ".gitignore", "cp1.example.com.iso"}, strings.Fields(facts))

		m := site.NewMachine(t, "seeded", "debian", 2, nil)
		lab.Run(t, "bsdtar", "-x", "-f", iso, "-C", m.UseSeed(disk.dataSource, disk.seed))
		out, err := m.Inspect("test -s /etc/kubernetes/pki/ca.key; cat /run/cloud-init/instance-data.json")
		require.NoError(t, err)
		var instance struct {
			V1 struct {
				Platform string
				ID       string `json:"instance_id"`
			}
		}
		require.NoError(t, json.Unmarshal([]byte(out), &instance))
		assert.Equal(t, map[string]string{"NoCloud": "nocloud", "ConfigDrive": "configdrive"}[disk.dataSource], instance.V1.Platform)
		assert.Len(t, instance.V1.ID, 36)
	}
}
