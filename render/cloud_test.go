package render_test

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/nodefiles"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

const (
	withPool            = threeControlPlanes + "pools: [{name: general}]\n"
	controlPlanePointer = "userData: {pointer: 'https://example.com', pointerFor: control-planes}\n"
	inline              = "userData: {inline: true}\n"
)

func TestUserDataFitsEachCloudOrIsRefused(t *testing.T) {
	for system := range profile.OSes() {
		for name, platform := range profile.Platforms() {
			text := on(system, name, withPool)
			if platform.UserDataVisible {
				text += inline
			}
			configs, err := tryRender(Load(t, text), &pki.State{})
			if name == "aws" {
				assert.Regexp(t, `:7:5: the user data of cp1 is \d+ bytes at its smallest, but the limit on aws is 16384\n  Remove userData.inline, and set userData.pointer`, err)
				continue
			}
			require.NoError(t, err, "%s on %s", system, name)
			for _, config := range configs {
				if platform.UserDataLimit == 0 {
					assert.Nil(t, config.UserData)
					continue
				}
				assert.LessOrEqual(t, len(config.UserData), platform.UserDataLimit)
				assert.Equal(t, len(config.Data) <= platform.UserDataLimit, string(config.Data) == string(config.UserData), "packed only if it must be")
				assert.Equal(t, Decode(t, config.Data), Decode(t, config.UserData))
			}
		}
	}
}

func TestVisibleUserDataHoldsNoKeyOfTheClusterUnlessItIsInline(t *testing.T) {
	for _, test := range []struct{ system, platform, pointer string }{
		{"fcos", "gce", "gs://example-bucket/test"},
		{"flatcar", "aws", "s3://example-bucket/test"},
		{"ubuntu", "gce", "https://configs.example.com/test"},
		{"debian", "aws", "https://configs.example.com/test"}, // where an etcd member's config would fit
	} {
		text, state := on(test.system, test.platform, strings.Replace(goldenCluster, "endpoint: {vip: 10.0.0.10}\n", "", 1)), &pki.State{}
		c := Load(t, text)
		_, err := state.Update(c, today)
		require.NoError(t, err)
		renderer, err := render.New(c, state)
		require.NoError(t, err)
		lines := "userData:\n      pointer: " + test.pointer + "\n"
		for _, node := range c.Nodes {
			config, err := renderer.Node(node)
			assert.NotEmpty(t, config.Data, "a running machine can still be changed")
			if node.Name == "worker" {
				assert.NoError(t, err)
				continue
			}
			assert.ErrorContains(t, err, ":4:11: the user data of control planes and etcd members would hold")
			assert.ErrorContains(t, err, lines)
			assert.Nil(t, config.UserData)
		}
		for name, config := range renderAll(t, text+lines, state) {
			assert.Contains(t, string(config.UserData), test.pointer, name)
			assert.Less(t, len(config.UserData), 2000, name)
		}
	}
}

func TestCloudConfigIsNotGzippedOnGCE(t *testing.T) {
	_, err := tryRender(Load(t, on("ubuntu", "gce", Pair)+inline+"files: [{path: /etc/big, content: "+strings.Repeat("a", 1<<18)+"}]"), &pki.State{})
	assert.ErrorContains(t, err, "the limit on gce is 262144")
}

func TestPointerNamesTheConfigByItsDigest(t *testing.T) {
	config := renderAll(t, on("fcos", "aws", Pair)+"userData: {pointer: 's3://bucket/prod/'}", &pki.State{})["cp1"]
	digest := fmt.Sprintf("%x", sha256.Sum256(config.Data))
	assert.Equal(t, digest+".ign", config.PublishAs)
	assert.JSONEq(t, fmt.Sprintf(`{"ignition": {"version": "3.4.0", "config": {"replace": {"source": "s3://bucket/prod/%s.ign", "verification": {"hash": "sha256-%[1]s"}}}}}`, digest),
		string(config.UserData))
}

func TestDocumentedUserDataSizesAreCurrent(t *testing.T) {
	page := Read(t, "../docs/clouds.md")
	for system := range profile.OSes() {
		for name, platform := range profile.Platforms() {
			if platform.UserDataLimit == 0 {
				continue
			}
			row := regexp.MustCompile("(?m)^\\| `" + system + "` \\|[^|]*`" + name + "`[^|]*\\| (pointer|[0-9.]+) \\| ([0-9.]+) \\| ([0-9.]+) \\|$").FindStringSubmatch(page)
			require.NotNil(t, row, "%s on %s", system, name)
			text := on(system, name, withPool)
			if row[1] == "pointer" {
				text += controlPlanePointer
			} else if platform.UserDataVisible {
				text += inline
			}
			configs := renderAll(t, text, &pki.State{})
			current := row[0][:strings.LastIndex(row[0], "`")+1] + " |"
			for i, node := range []string{"cp1", "w1", "general"} {
				size, cell := float64(len(configs[node].UserData))/1024, row[i+1]
				if stated, err := strconv.ParseFloat(cell, 64); err == nil && *updateGolden {
					cell = fmt.Sprintf("%.1f", size)
				} else if err == nil {
					assert.InEpsilon(t, stated, size, 0.03, "%s of %s on %s; -update rewrites the table", node, system, name)
				}
				current += " " + cell + " |"
			}
			page = strings.Replace(page, row[0], current, 1)
		}
	}
	if *updateGolden {
		require.NoError(t, os.WriteFile("../docs/clouds.md", []byte(page), 0o644))
	}
}

func TestTightConfigKeepsEveryScriptAndUnit(t *testing.T) {
	whole := machines(t, on("ubuntu", "openstack", threeControlPlanes)+IncompressibleFile(1))["cp1"]
	tight := machines(t, Tight(threeControlPlanes))["cp1"]
	for path, file := range whole.Files {
		if strings.HasPrefix(path, "/etc/kubernetes/pki/") {
			continue
		}
		require.Contains(t, tight.Files, path)
		if strings.HasSuffix(path, ".sh") {
			assert.Equal(t, file.Content, tight.Files[path].Content, path)
		}
	}
	assert.Equal(t, whole.Files[nodefiles.InventoryPath], tight.Files[nodefiles.InventoryPath])
}

func TestRenderOmitsLeafCertificatesWhenOversized(t *testing.T) {
	keys := func(text string) (names []string, leaves string) {
		machine := Decode(t, renderAll(t, text, &pki.State{})["cp1"].UserData)
		for path := range machine.Files {
			if name, ok := strings.CutSuffix(strings.TrimPrefix(path, "/etc/kubernetes/pki/"), ".key"); ok {
				names = append(names, name)
			}
		}
		return names, env(machine, "node.env")["LEAVES"]
	}
	all, leaves := keys(on("ubuntu", "openstack", threeControlPlanes))
	assert.Empty(t, leaves)
	kept, leaves := keys(Tight(threeControlPlanes))
	assert.ElementsMatch(t, []string{"ca", "etcd/ca", "front-proxy-ca", "sa", "kubelet-server"}, kept)
	assert.ElementsMatch(t, all, append(kept, strings.Fields(leaves)...))
	_, leaves = keys(Tight(strings.Replace(threeControlPlanes, "10.0.0.11", "cp1.example.com", 1)))
	assert.Equal(t, "apiserver apiserver-kubelet-client front-proxy-client apiserver-etcd-client etcd/healthcheck-client",
		leaves, "kubeadm would not name the address in etcd's")
}

func TestOversizedPoolIsReportedAtItsLine(t *testing.T) {
	text := on("fcos", "aws", Pair) + "pools: [{name: general}]\nuserData: {pointer: 's3://b', pointerFor: control-planes}\n" + strings.Replace(IncompressibleFile(12000), "}]", ", pools: [general]}]", 1)
	_, err := tryRender(Load(t, text), &pki.State{})
	assert.Regexp(t, `:9:9: the user data of general is \d+ bytes at its smallest, but the limit on aws is 16384\n  Remove userData.pointerFor`, err)
}

func TestCloudInitPointerHoldsOnlyAURLAndADigest(t *testing.T) {
	config := renderAll(t, on("ubuntu", "aws", Pair)+"userData: {pointer: 'https://example.com/$a;b'}", &pki.State{})["cp1"]
	digest := fmt.Sprintf("%x", sha256.Sum256(config.Data))
	assert.Equal(t, digest+".yaml", config.PublishAs)
	assert.Contains(t, string(config.UserData), fmt.Sprintf("URL='https://example.com/$a;b/%s.yaml'\n    DIGEST='%[1]s'\n    CAS=''\n", digest))
	assert.Less(t, len(config.UserData), 2000)
}

func TestPoolConfigHasNoHostnameAndExpiresWithTheCA(t *testing.T) {
	for _, system := range []string{"fcos", "ubuntu"} {
		var state pki.State
		renderAll(t, on(system, "gce", threeControlPlanes)+inline, &state)
		lifecycle.Of(&state).MarkRunning()
		before := renderAll(t, on(system, "gce", threeControlPlanes)+inline, &state)
		after := renderAll(t, on(system, "gce", withPool)+inline+"patches: [{pools: [general], kubelet: {maxPods: 33}}]", &state)
		pool := Decode(t, after["general"].Data)
		assert.NotContains(t, pool.Files, "/etc/hostname")
		assert.NotContains(t, pool.Files["/etc/bootsmith/kubeadm.yaml"].Content, "name: general")
		assert.Contains(t, pool.Files["/etc/bootsmith/kubeadm.yaml"].Content, "bootsmith/pool=general")
		assert.Contains(t, pool.Files["/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf"].Content, "maxPods: 33")
		assert.NotContains(t, pool.Files["/etc/kubernetes/kubelet.conf.d/50-bootsmith.conf"].Content, "tlsCertFile")
		block, _ := pem.Decode([]byte(pool.Files["/etc/kubernetes/pki/enrol.crt"].Content))
		certificate, err := x509.ParseCertificate(block.Bytes)
		require.NoError(t, err)
		assert.Equal(t, today.AddDate(0, 0, 3650), certificate.NotAfter)
		delete(after, "general")
		assert.Equal(t, before, after, "adding a pool changes no node")
	}
}

func TestPodsAreBlockedFromTheMetadataService(t *testing.T) {
	const dualStack = `network: {pods: [10.244.0.0/16, "fd00:1::/56"]}`
	for _, test := range []struct{ platform, more, want string }{
		{"gce", inline, "169.254.169.254"}, {"aws", controlPlanePointer + dualStack, "169.254.169.254 fd00:ec2::254"}, {"azure", "", "169.254.169.254 168.63.129.16"},
		{"gce", inline + "cloud: {podMetadataAccess: true}", ""}, {"metal", "", ""},
	} {
		for _, config := range renderAll(t, on("ubuntu", test.platform, Pair)+test.more, &pki.State{}) {
			_, blocked, _ := strings.Cut(Decode(t, config.Data).Files["/etc/systemd/system/kubelet.service.d/30-bootsmith.conf"].Content, "metadata.sh ")
			assert.Equal(t, test.want, strings.TrimSpace(blocked))
		}
	}
}

func TestOnlyEC2PoolsWithAControllerManagerAskForAProviderID(t *testing.T) {
	const site = Header + "nodes: [{name: i-0123456789abcdef0, roles: [control-plane]}]\npools: [{name: general}]\n"
	const provider = "cloud: {externalProvider: true}"
	asks := func(platform, more string) bool {
		return env(machines(t, on("ubuntu", platform, site)+controlPlanePointer+more)["general"], "node.env")["PROVIDER_ID"] != ""
	}
	assert.True(t, asks("aws", provider))
	assert.False(t, asks("aws", ""))
	assert.False(t, asks("gce", provider))
}

func TestVIPInterfaceIsFoundAtBootUnlessItIsGiven(t *testing.T) {
	const script, dropIn = "/etc/bootsmith/vip.sh", "/etc/systemd/system/kubelet.service.d/40-bootsmith.conf"
	found := machines(t, Pair+"endpoint: {vip: 10.0.0.10}")
	assert.Contains(t, found["cp1"].Files[dropIn].Content, script+" 10.0.0.10\n")
	assert.Contains(t, found["cp1"].Files, script)
	assert.NotContains(t, found["w1"].Files, script)
	assert.NotContains(t, machines(t, Pair+"endpoint: {vip: 10.0.0.10, interface: eno2}")["cp1"].Files, dropIn)
}
