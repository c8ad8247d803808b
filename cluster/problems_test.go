package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func problems(t *testing.T, text string) cluster.Problems {
	t.Helper()
	_, err := cluster.Load(Write(t, text))
	var found cluster.Problems
	require.ErrorAs(t, err, &found)
	return found
}

func pairWith(old, new string) string { return strings.Replace(Pair, old, new, 1) }

func withPatch(text string) string { return Pair + "patches:\n  - " + text + "\n" }

func withInterface(iface string) string {
	return Pair + "  - {name: w2, mac: 52:54:00:00:00:01, interfaces: [{" + iface + "}]}"
}

func withCloudProvider(platform, nodes string) string {
	return strings.Replace(Header, "metal", platform, 1) + "cloud: {externalProvider: true}\nnodes: [" + nodes + "]"
}

func workers(count int) (text string) {
	for i := range count {
		text += fmt.Sprintf("  - {name: extra%d}\n", i)
	}
	return text
}

// Each input has exactly one problem, at the place marked with », and its report holds the given text.
var badInputs = map[string]struct{ input, want string }{
	"pods inside the default services": {Pair + "network: {pods: [»10.111.0.0/16]}",
		"pod CIDR 10.111.0.0/16 (10.111.0.0 to 10.111.255.255) overlaps the default service CIDR 10.96.0.0/12 (10.96.0.0 to 10.111.255.255)"},
	"services over the default pods": {Pair + "network: {services: [»10.244.8.0/24]}", "default pod CIDR"},
	"host bits":                      {Pair + "network: {pods: [»192.168.1.0/16]}", "Write 192.168.0.0/16"},
	"endpoint in the pod CIDR":       {Pair + "network: {pods: [192.168.0.0/16]}\nendpoint: {host: »192.168.1.245}", "inside the pod CIDR"},
	"vip in the service CIDR":        {Pair + "endpoint: {vip: »10.100.0.1}", "inside the default service CIDR"},
	"node in the service CIDR":       {pairWith("10.0.0.21", "»10.97.0.4"), "Set network.services"},
	"too few node blocks":            {Pair + workers(7) + "network: {pods: [»10.244.0.0/22]}", "room for 4 nodes with a /24 each, but there are 9\n  Set network.pods to a /20"},
	"default pods outgrown":          {Pair + workers(3) + "network: {nodeMask: »18}", "room for 4 nodes"},
	"mask shorter than the range":    {Pair + "network: {pods: [»10.244.0.0/25]}", "room for 0 nodes"},
	"too many node blocks":           {Pair + "network: {pods: [172.0.0.0/8], nodeMask: »25}", "more than 65,536"},
	"mask leaves no pods":            {Pair + "network: {nodeMask: »30}", "28 or less"},
	"service CIDR too large":         {Pair + "network: {services: [»172.0.0.0/11]}", "from /12 to /28"},
	"two ranges of one family":       {Pair + "network: {pods: [10.1.0.0/16, »10.2.0.0/16]}", "already has an IPv4"},
	"families in another order":      {Pair + `network: {pods: ["fd00:1::/56", 10.244.0.0/16], »services: [10.96.0.0/12, "fd00:2::/112"]}`, "families or their order"},
	"IPv6 node with IPv4 first": {pairWith("10.0.0.11", `»"fd77::11"`) + `network: {services: [10.96.0.0/12, "fd00:2::/112"]}`,
		"the first service CIDR, 10.96.0.0/12, is IPv4"},
	"second address in one stack": {pairWith("10.0.0.21", `10.0.0.21, secondAddress: »"fd77::21"`), "second address family"},
	"clusterDNS outside services": {withPatch("kubelet: {clusterDNS: [»10.96.0.10]}") + "network: {services: [10.8.0.0/22]}", "Remove clusterDNS to get 10.8.0.10"},

	"long host name":         {pairWith("w1", "»"+strings.Repeat("label.", 10)+"example"), "67 characters"},
	"underscore in a node":   {pairWith("w1", "»srv_1"), `as in "srv-1"`},
	"underscore in cluster":  {pairWith("test", "»my_lab"), `as in "my-lab"`},
	"same name, other case":  {pairWith("w1", "»CP1"), "already used on line 7"},
	"same address":           {pairWith("10.0.0.21", "»10.0.0.11"), "already used on line 7"},
	"address that is a name": {Pair + "  - {name: a, address: b}\n  - {name: »b}", `address "b" is already used on line 9`},
	"same MAC, other case":   {Pair + "  - {name: a, mac: 00:00:5E:00:53:0A}\n  - {name: b, mac: »00-00-5e-00-53-0a}", "already used on line 9"},
	"short MAC":              {Pair + "  - {name: a, mac: »52:54:00:12:34}", "six pairs"},
	"multicast MAC":          {Pair + "  - {name: a, mac: »01:00:5e:00:00:01}", "multicast or all-zero"},
	"octet too large":        {pairWith("10.0.0.21", "»10.0.0.256"), "four numbers from 0 to 255"},
	"address with a prefix":  {pairWith("10.0.0.21", "»10.0.0.21/24"), "no scheme, port"},
	"loopback address":       {pairWith("10.0.0.21", "»127.0.0.1"), "another machine can reach"},
	"disk":                   {Pair + "  - {name: a, disk: »sda}", "/dev/sda"},
	"label value":            {Pair + "  - {name: a, labels: {rack: »a b}}", "label value"},
	"taint effect":           {Pair + "  - {name: a, taints: [»a=b:Never]}", "NoSchedule"},
	"taint twice":            {Pair + "  - {name: a, taints: [a=b:NoSchedule, »a=c:noschedule]}", "already used"},
	"no control plane":       {Header + "»nodes: [{name: a}]", "no node is a control plane"},
	"two etcd members":       {pairWith("nodes", "»nodes") + "  - {name: cp2, roles: [control-plane]}", "2 etcd members is an even number"},
	"misspelt role":          {pairWith("[control-plane]", "[»controlplane]"), `Did you mean "control-plane"?`},

	"version as a float":   {pairWith("1.36.4", "»1.30"), `"1.30" is not an exact`},
	"version latest":       {pairWith("1.36.4", "»latest"), "not an exact"},
	"version too old":      {pairWith("1.36.4", "»1.30.9"), "too old"},
	"vip on a cloud":       {pairWith("metal", "aws") + "endpoint: {vip: »10.0.0.10}", "by ARP"},
	"vip of a node":        {Pair + "endpoint: {vip: »10.0.0.11}", "belongs to cp1"},
	"endpoint with a port": {Pair + "endpoint: {host: »api.example.com:6443}", "no scheme, port"},
	"port with no host":    {Pair + "endpoint: {port: »443}", "only a load balancer"},
	"port out of range":    {Pair + "endpoint: {host: api, port: »70000}", "65535 or less"},
	"window with no unit":  {Pair + "etcd: {foundingWindow: »30}", "as in 30d"},
	"etcd's own flag":      {Pair + "etcd: {extraArgs: {force-new-cluster: »true}}", "bootsmith sets"},

	"misspelt key":                {Pair + "»netwrok: {}", `Did you mean "network"?`},
	"wrong case":                  {pairWith("apiVersion", "»APIVersion"), `Did you mean "apiVersion"?`},
	"misspelt required key":       {pairWith("{name: w1", "{»nmae: w1"), `Did you mean "name"?`},
	"unknown key":                 {Pair + "endpoint: {»zebra: 1}", "The keys here are host, port"},
	"key twice":                   {Pair + "»os: ubuntu", "already set on line 3"},
	"missing key":                 {"»" + pairWith("platform: metal\n", ""), "lacks platform"},
	"scalar for a list":           {pairWith("[control-plane]", "»control-plane"), "must be a list"},
	"template":                    {pairWith("name: test", "name: »{{ cluster }}"), "templates are not expanded"},
	"tag":                         {pairWith("name: test", "name: »!vault abc"), "!vault is not supported"},
	"second document":             {Pair + "»---\na: b\n", "second YAML document"},
	"tab":                         {Pair + "network:\n»\tcni: calico\n", "not tabs"},
	"tabs inside braces":          {"{\n\t\"name\": \"test\",\n»\t\"os\": @\n}\n", "brackets and quotes"},
	"no-break space":              {pairWith("os: fcos", "»os:\u00a0fcos"), "no-break space"},
	"Markdown fence":              {"»```yaml\n" + Pair + "```\n", "Markdown"},
	"empty file":                  {"»# nothing\n", "empty"},
	"Latin-1 value":               {Pair + "files: [{path: /etc/a, content: »caf\xe9}]", "not UTF-8"},
	"address with no prefix":      {withInterface("addresses: [»10.0.0.22]"), "with its prefix length"},
	"a subnet's own address":      {withInterface("addresses: [10.0.0.22/24, »10.1.0.0/24]"), "first or last address"},
	"gateway in another subnet":   {withInterface("addresses: [10.0.0.22/24], gateways: [»10.0.1.1]"), "not another address in this interface's subnets"},
	"two default routes":          {withInterface("addresses: [10.0.0.22/24], gateways: [10.0.0.1], vlans: [{id: 7, addresses: [10.7.0.2/24], gateways: [»10.7.0.1]}]"), "default route"},
	"subnet touches the services": {withInterface("addresses: [»10.0.0.22/9]"), "overlaps the default service CIDR"},
	"VLAN larger than its parent": {withInterface("vlans: [{id: 7, mtu: »9000}]"), "cannot be above"},
	"VLAN twice":                  {withInterface("vlans: [{id: 7}, {id: »7}]"), "already used"},
	"VLAN 4095":                   {withInterface("vlans: [{id: »4095}]"), "4094 or less"},
	"bond with a mac":             {withInterface("mac: 52:54:00:00:00:02, »bond: {macs: [52:54:00:00:00:03]}"), "no mac or name of its own"},
	"one card twice":              {strings.Replace(withInterface("mtu: 9000"), "}]}", "}, »{bond: {macs: [52:54:00:00:00:01]}}]}", 1), "already used"},
	"another node's card":         {Pair + "  - {name: a, mac: 52:54:00:00:00:01}\n  - {name: b, interfaces: [»{mac: 52-54-00-00-00-01}]}", "already used on line 9"},
	"interface with no mac":       {Pair + "  - {name: w2, interfaces: [»{addresses: [10.0.0.22/24]}]}", "no MAC address to identify it"},
	"address on no interface":     {strings.Replace(withInterface("addresses: [10.0.0.22/24]"), "name: w2", "name: w2, address: »10.0.0.23", 1), "on none of this node's interfaces"},
	"interfaces on a cloud":       {strings.NewReplacer("metal", "gce", "interfaces", "»interfaces").Replace(withInterface("mtu: 1460")), "the cloud sets up"},
	"iPXE in a kernel argument":   {Pair + "netboot: {kernelArgs: [»'a || shell']}", "not one plain kernel argument"},
	"another disk by argument":    {Pair + "netboot: {kernelArgs: [»coreos.inst.install_dev=/dev/sdb]}", "bootsmith manages the kernel argument"},
	"OS stream for a version":     {Pair + "versions: {flatcar: »stable}", "not an exact version"},
	"sysext under SELinux":        {pairWith("1.36.4", "1.36.4, binaries: »sysext") + "mirrors: {files: 'http://a'}", "enforces SELinux"},
	"sysext with no mirror":       {Pair + "  - {name: w2, os: flatcar, binaries: »sysext}", "need a mirror"},
	"pool named as a node":        {Pair + "pools: [{name: »W1}]", "already used on line 8"},
	"pool with a dot":             {Pair + "pools: [{name: »a.b}]", "not a short DNS label"},
	"pool's own label":            {Pair + "pools: [{name: a, labels: {bootsmith/pool: »b}}]", "automatically"},
	"pool's bad taint":            {Pair + "pools: [{name: a, taints: [»spot]}]", "not a taint"},
	"pool selected as a node":     {Pair + "pools: [{name: big}]\npatches: [{nodes: [»big], kubelet: {maxPods: 9}}]", "no node is named"},
	"unknown pool":                {Pair + "pools: [{name: big}]\nunits: [{name: a.service, pools: [»bug]}]", `Did you mean "big"`},
	"kube-proxy without a pool":   {Pair + "pools: [{name: a}]\npatches: [{nodes: [cp1, w1], »kubeProxy: {mode: nftables}}]", "does not select every node"},
	"read-only path in a pool":    {pairWith("fcos", "ubuntu") + "pools: [{name: a, os: flatcar}]\nfiles: [{path: »/usr/a, content: a}]", "read-only on flatcar"},
	"bucket for cloud-init":       {pairWith("metal", "aws") + "pools: [{name: a, os: ubuntu}]\nuserData: {pointer: »s3://b/c}", "only Ignition reads"},
	"pointerFor alone":            {pairWith("metal", "aws") + "userData: {pointerFor: »all}", "requires pointer"},
	"inline with a pointer":       {pairWith("metal", "gce") + "userData: {pointer: 'gs://b', inline: »true}", "Remove inline"},
	"inline on metal":             {Pair + "userData: {inline: »true}", "has no user data"},
	"no addresses file":           {Pair + "cloud: {addresses: »gone.json}", "terraform output -json"},
	"addresses are not JSON":      {Pair + "cloud: {addresses: »cluster.yaml}", "is not JSON with the output"},
	"name that GCE cannot have":   {withCloudProvider("gce", "{name: »1cp, roles: [control-plane], address: 10.0.0.11}"), "begins with a letter"},
	"one instance name twice":     {withCloudProvider("gce", "{name: a.x, roles: [control-plane]}, {name: »a.y}"), `instance name "a"`},
	"name that EC2 does not give": {withCloudProvider("aws", "{name: »cp1, roles: [control-plane]}"), "private DNS name"},
	"name of another EC2 address": {withCloudProvider("aws", "{name: »ip-10-0-0-1.ec2.internal, roles: [control-plane], address: 10.0.0.2}"), "another address"},
	"provider waits for itself": {Pair + "cloud: {externalProvider: true}\nmanifests: [»{content: '{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a-cloud-controller-manager}}'}]",
		"would never be scheduled"},
	"blank bucket":           {Pair + "backup:\n  »to:\n", "nothing would be uploaded"},
	"backup in the clear":    {Pair + "backup: {to: »s3://bucket/prod}", "no key to encrypt them to"},
	"backup turned off":      {Pair + "backup: {enabled: false, to: »s3://bucket/prod}", "nothing would be uploaded"},
	"store with a bucket":    {Pair + "backup: {endpoint: »https://s3.example.com/bucket}", "cannot have a path"},
	"store with a login":     {Pair + "backup: {endpoint: »'https://a:b@s3.example.com'}", "cannot contain credentials"},
	"region":                 {Pair + "backup: {region: »EU (Paris)}", "not the name of a region"},
	"upload with no pointer": {Pair + "userData: {uploadTo: »s3://bucket}", "needs userData.pointer"},
	"encrypted state":        {Pair + "secrets: {recipients: [»age1x]}", "not a complete age or SSH public key"},
	"short certificates":     {Pair + "pki: {controlPlaneLifetime: »5m}", "from 10m to 365d"},

	"file under /run":         {Pair + "files: [{path: »/run/setup.sh, content: x}]", "would be lost"},
	"file in read-only /usr":  {pairWith("fcos", "flatcar") + "files: [{path: »/usr/local/bin/x, content: x}]", "read-only on flatcar"},
	"relative path":           {Pair + "files: [{path: »etc/x, content: x}]", "absolute path"},
	"path with dots":          {Pair + "files: [{path: »/etc/../run/x, content: x}]", "absolute path"},
	"containerd's config":     {Pair + "files: [{path: »/etc/containerd/config.toml, content: x}]", "containerd patch"},
	"mode that is not octal":  {Pair + "files: [{path: /etc/x, mode: »689}]", "octal"},
	"setuid":                  {Pair + "files: [{path: /etc/x, mode: »4755}]", "setuid"},
	"missing source":          {Pair + "files: [{path: /etc/x, file: »gone}]", "cannot read"},
	"directory as source":     {Pair + "files: [{path: /etc/x, file: ».}]", "not a regular file"},
	"unknown selected node":   {Pair + "files: [{path: /etc/x, nodes: [»w2]}]", `Did you mean "w1"?`},
	"unit with no suffix":     {Pair + "units: [{name: »backup}]", ".service"},
	"the kubelet's unit":      {Pair + "units: [{name: »kubelet.service, masked: true}]", "drop-in"},
	"unit with no Install":    {Pair + `units: [{name: a.service, content: "[Service]\nExecStart=a", enabled: »true}]`, "[Install]"},
	"manifest with no kind":   {Pair + "manifests: [»{content: 'a: b'}]", "not a Kubernetes object"},
	"manifest with no pin":    {Pair + "manifests: [»{url: 'https://example.com/a.yaml'}]", "sha256"},
	"SSH key":                 {Pair + "sshKeys: [»hunter2]", "not an SSH public key"},
	"CA that is no PEM":       {Pair + "trustedCAs: [»{content: hunter2}]", "PEM certificates"},
	"mirror with no scheme":   {Pair + "mirrors: {files: »example.com/k8s}", "https://"},
	"mirror with credentials": {Pair + "mirrors: {files: »'https://me:hunter2@example.com'}", "cannot contain credentials"},
	"registry as a path":      {Pair + "mirrors: {registries: {../x: »'https://example.com'}}", "registry's host"},
	"proxy with a space":      {Pair + "proxy: {http: »'http://me:hunter2 @proxy'}", "% escapes"},
	"noProxy as one string":   {Pair + "proxy: {http: 'http://proxy', noProxy: [»'a,b']}", "one for each item"},
	"pointer on metal":        {Pair + "userData: {pointer: »'s3://bucket'}", "no user data"},

	"kubeadm key with wrong case":  {withPatch("kubeadm: {cluster: {»APIServer: {}}}"), `Did you mean "apiServer"?`},
	"kubeadm args as a map":        {withPatch("kubeadm: {cluster: {apiServer: {extraArgs: »{v: 2}}}}"), "must be a list"},
	"kubeadm field of bootsmith's": {withPatch("kubeadm: {cluster: {»controlPlaneEndpoint: x}}"), "Use endpoint."},
	"kubeadm flag with dashes":     {withPatch("kubeadm: {cluster: {scheduler: {extraArgs: [{name: »--v, value: 2}]}}}"), "leading dashes"},
	"labels through a flag":        {withPatch("kubeadm: {join: {nodeRegistration: {kubeletExtraArgs: [{name: »node-labels, value: a=b}]}}}"), "node's labels"},
	"ClusterConfiguration for one": {withPatch("{nodes: [w1], kubeadm: {»cluster: {}}}"), "share one ClusterConfiguration"},
	"kube-proxy for one role":      {withPatch("{roles: [worker], »kubeProxy: {mode: nftables}}"), "share one kube-proxy"},
	"kube-proxy mode":              {withPatch("kubeProxy: {mode: »nftable}"), `Did you mean "nftables"?`},
	"kubelet key":                  {withPatch("kubelet: {»maxPod: 3}"), `Did you mean "maxPods"?`},
	"kubelet overflow":             {withPatch("kubelet: {maxPods: »3000000000}"), "2147483647 or less"},
	"kubelet duration":             {withPatch("kubelet: {shutdownGracePeriod: »30}"), "Give a unit"},
	"kubelet quantity":             {withPatch("kubelet: {systemReserved: {memory: »1GB}}"), "512Mi"},
	"kubelet eviction signal":      {withPatch("kubelet: {evictionHard: {»memory.availble: 5%}}"), `"memory.available"?`},
	"kubelet field too new":        {withPatch("kubelet: {»defaultPodSysctls: {}}"), "requires Kubernetes 1.37 or later"},
	"containerd key":               {withPatch("containerd: {plugins: {io.containerd.grpc.v1.cri: {»sandbox_imag: x}}}"), `"sandbox_image"?`},
	"Butane key":                   {withPatch("butane: {storage: {»file: []}}"), `Did you mean "files"?`},
	"Butane decimal mode":          {withPatch("butane: {storage: {files: [{path: /etc/x, mode: »644}]}}"), "leading zero"},
	"Butane under /run":            {withPatch("butane: {storage: {files: [{path: »/run/x}]}}"), "would be lost"},
	"Butane's own check":           {withPatch("butane: {storage: {files: [{path: »etc/x}]}}"), "Butane: path not absolute"},
	"Butane's own warning":         {withPatch("butane: {systemd: {units: [{name: a.service, enabled: true, contents: »\"[Service]\\nExecStart=a\"}]}}"), "no install section"},
	"Butane local file":            {withPatch("butane: {storage: {files: [{path: /etc/x, contents: {»local: x}}]}}"), "inline"},
	"cloud-init on CoreOS":         {withPatch("»cloudInit: {packages: [jq]}"), "Use butane"},
	"cloud-init nested key":        {pairWith("fcos", "ubuntu") + "patches: [{cloudInit: {users: [{name: a, »shel: sh}]}}]", `Did you mean "shell"?`},
	"cloud-init and /etc/hosts":    {pairWith("fcos", "ubuntu") + "patches: [{cloudInit: {»manage_etc_hosts: true}}]", "control planes"},
}

func TestEachMistakeIsReportedOnceAtItsPosition(t *testing.T) {
	for name, test := range badInputs {
		t.Run(name, func(t *testing.T) {
			before, after, _ := strings.Cut(test.input, "»")
			found := problems(t, before+after)
			require.Len(t, found, 1, found.Error())
			line, column := strings.Count(before, "\n")+1, len(before)-strings.LastIndex(before, "\n")
			assert.Contains(t, found.Error(), fmt.Sprintf("cluster.yaml:%d:%d: ", line, column))
			assert.Contains(t, found.Error(), test.want)
			assert.NotEmpty(t, found[0].Fix)
			assert.NotContains(t, found.Error(), "hunter2")
		})
	}
}

func TestAllProblemsAreReportedTogetherInLineOrder(t *testing.T) {
	var lines []int
	for _, problem := range problems(t, `apiVersion: bootsmith/v1
name: my_lab
os: ubunto
platform: metal
kubernetes: {version: 1.30}
network: {pods: [10.111.0.0/16]}
nodes:
  - {name: cp1, roles: [control-plane], adress: 10.0.0.11}
  - {name: CP1}
patches:
  - kubelet: {maxpods: 3}
`) {
		lines = append(lines, problem.Line)
	}
	assert.Equal(t, []int{2, 3, 5, 6, 8, 9, 11}, lines)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	laughs := Pair + "patches:\n  - cloudInit: {resolv_conf: {options: {a0: &a0 [x, x, x, x, x, x, x, x]"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf(", a%d: &a%[1]d [%s]", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for want, input := range map[string]string{
		"larger than 16 MiB":         Pair + strings.Repeat("#", 16<<20),
		"expands to more than":       laughs + "}}}",
		"nested more than 64":        Pair + "patches: [{cloudInit: {resolv_conf: {options: {a: &a [*a]}}}}]",
		"<< is nested more than":     Pair + "endpoint: &a {<<: *a}",
		"the limit is 100000":        Pair + strings.Repeat("  - name: a\n", 100_000),
		"stopped reading after 1000": Pair + strings.Repeat("  - a\n", 2000),
	} {
		assert.Contains(t, problems(t, input).Error(), want)
	}
}

func FuzzLoad(f *testing.F) {
	for _, test := range badInputs {
		f.Add(strings.Replace(test.input, "»", "", 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := cluster.Load(Write(t, text)); err != nil {
			var found cluster.Problems
			require.ErrorAs(t, err, &found)
			for _, problem := range found {
				require.Positive(t, problem.Line)
				require.NotEmpty(t, problem.Fix)
			}
		}
	})
}
