package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/e2e/lab"
)

const staticMAC = "52:54:00:12:34:56"

// bareCard takes from eth0 all that the lab has set up, and gives it a name and staticMAC.
func bareCard(name string) string {
	return fmt.Sprintf("ip address flush dev eth0; ip link set eth0 down; ip link set eth0 name %s address %s\n", name, staticMAC)
}

const (
	// With no systemd, nothing has made the ID from which DHCP clients derive theirs.
	setMachineID  = "echo 0123456789abcdef0123456789abcdef >/etc/machine-id\n"
	startNetworkd = setMachineID + `install -do systemd-network -g systemd-network /run/systemd/netif
SYSTEMD_LOG_TARGET=console /usr/lib/systemd/systemd-networkd >/run/network.log 2>&1 &
`
	startNetworkManager = setMachineID + `mkdir -p /run/dbus; dbus-daemon --system
NetworkManager --debug >/run/network.log 2>&1 &
`
	// retry COMMAND...: for half a minute
	defineRetry = `retry() { for _ in $(seq 60); do if "$@" 2>/dev/null; then return; fi; sleep 0.5; done; ip address; ip route; ip -6 route; tail -n 30 /run/network.log; exit 1; }
`
)

func staticNode(link string) string {
	return fmt.Sprintf("nodes: [{name: cp1, roles: [control-plane], mac: %q, interfaces: [{name: eno1, %s}]}]\n", staticMAC, link)
}

func kernelArguments(t *testing.T, dir string) string {
	var machine struct{ KernelArgs []string }
	require.NoError(t, json.Unmarshal([]byte(read(t, dir, "out", "boot", "cp1.json")), &machine))
	return strings.Join(machine.KernelArgs, " ")
}

// serveClientAddress serves, behind the site's router, a page that says who asked. It returns the page's URL.
func serveClientAddress(t *testing.T, address string) string {
	lab.Run(t, "ip", "address", "add", address, "dev", "lo", "nodad")
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "0"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // until the test ends
			client, _, _ := net.SplitHostPort(r.RemoteAddr)
			_, _ = fmt.Fprint(w, client) // the client may have gone
		}))
	}()
	return "http://" + listener.Addr().String()
}

func TestRealTraitsOfAGatewayOutsideTheSubnet(t *testing.T) {
	site := lab.NewSite(t)
	for _, family := range []struct{ name, address, bits, gateway, far string }{
		{"IPv4", "198.51.100.11", "32", site.IPv4(1), "198.51.100.200"}, {"IPv6", "2001:db8:1::11", "128", site.IPv6(1), "2001:db8:2::200"},
	} {
		site.RouteTo(t, family.address)
		page := serveClientAddress(t, family.far)
		node := staticNode(fmt.Sprintf(`addresses: ["%s/%s"], gateways: [%q], dns: [%[3]q]`, family.address, family.bits, family.gateway))
		check := func(reader, system string, config []byte, script string) {
			t.Run(family.name+"/"+reader, func(t *testing.T) {
				out, err := site.NewMachine(t, "cp1", system, 11, config).Inspect(defineRetry + script + "retry curl -gfs -m 2 " + page)
				require.NoError(t, err)
				assert.Equal(t, family.address, out)
			})
		}

		fcos := render(t, header("fcos", "version: 1.36.4")+node)
		check("NetworkManager", "live", lab.Config(t, fcos, "cp1"), bareCard("eno1")+startNetworkManager)
		check("NetworkManager's initramfs", "live", lab.Config(t, fcos, "cp1"), bareCard("nic0")+
			"rm /etc/NetworkManager/system-connections/*; set -f; /usr/libexec/nm-initrd-generator -- "+kernelArguments(t, fcos)+"\n"+startNetworkManager)

		flatcar := render(t, header("flatcar", "version: 1.36.4")+node)
		check("networkd", "flatcar", lab.Config(t, flatcar, "cp1"), bareCard("eno1")+startNetworkd)
		// Flatcar's initramfs passes these three fields of ip= to networkd, and takes no route.
		field := `(\[[^]]*\]|[^:]*)`
		fields := regexp.MustCompile(`\bip=` + field + ":" + field + ":" + field).FindStringSubmatch(kernelArguments(t, flatcar))
		unit := fmt.Sprintf("[Match]\nName=eno1\n[Network]\nGateway=%s\n[Address]\nAddress=%s/%s\nPeer=%s\n",
			strings.Trim(fields[3], "[]"), strings.Trim(fields[1], "[]"), family.bits, strings.Trim(fields[2], "[]"))
		check("Flatcar's initramfs", "flatcar", lab.Config(t, flatcar, "cp1"), bareCard("eno1")+"echo '"+unit+"' >/etc/systemd/network/00-initramfs.network\n"+startNetworkd)

		debian := render(t, header("debian", "version: 1.36.4")+node)
		check("cloud-init", "debian", lab.Config(t, debian, "cp1"), bareCard("nic0")+"cat >/run/network <<'END'\n"+read(t, debian, "out", "network-config", "cp1")+`END
convert() { cloud-init devel net-convert --network-data /run/network --kind yaml --distro debian --output-kind "$1" --directory "$2" >/dev/null 2>&1; }
convert netplan /run/converted; grep -q 'on-link: true' /run/converted/etc/netplan/*
convert networkd /
`+startNetworkd)
	}
}

func TestRealTraitsOfADHCPOffer(t *testing.T) {
	site := lab.NewSite(t)
	site.LeaseAddresses(t, "--dhcp-option=option:mtu,1400", "--dhcp-option=option:domain-search,rack.example.com")
	for link, want := range map[string]string{"dhcp: true": "1400", "dhcp: true, mtu: 1450": "1450"} {
		t.Run(link, func(t *testing.T) {
			config := lab.Config(t, render(t, header("flatcar", "version: 1.36.4")+staticNode(link)), "cp1")
			out, err := site.NewMachine(t, "cp1", "flatcar", 11, config).Inspect(defineRetry + bareCard("eno1") + startNetworkd +
				"retry grep -qr ^DOMAINS=rack.example.com /run/systemd/netif/links; retry sh -c 'ip route | grep -q ^default'; cat /sys/class/net/eno1/mtu")
			require.NoError(t, err)
			assert.Equal(t, want, strings.TrimSpace(out))
		})
	}
}

// Two namespaces within the machine stand for a pod and for Azure's fabric. Each serves a few ports.
const azureProbe = `
attach() {
  ip netns add $1; ip link add $1 up type veth peer name eth0 netns $1; ip address add $2 peer $3 dev $1
  ip -n $1 link set eth0 up; ip -n $1 address add $3 peer $2 dev eth0; ip -n $1 route add default via $2
}
attach pod 10.244.0.1 10.244.0.2; attach fabric 10.1.0.4 168.63.129.16
echo 1 >/proc/sys/net/ipv4/ip_forward
iptables -t nat -A PREROUTING -p tcp --dport 30080 -j DNAT --to 10.244.0.2:8080
ip netns exec pod nc -lk 8080 >/dev/null 2>&1 &
for port in 53 80 32526; do ip netns exec fabric nc -lk $port >/dev/null 2>&1 & done
retry ip netns exec fabric nc -z 10.1.0.4 30080
for port in 53 80 32526; do retry ip netns exec pod nc -z 168.63.129.16 $port; done

$(sed -n 's/^ExecStartPre=//p' /etc/systemd/system/kubelet.service.d/30-bootsmith.conf)
try() { if ip netns exec $1 nc -z -w 2 $2 $3 2>/dev/null; then echo "$3 open"; else echo "$3 blocked"; fi; }
try fabric 10.1.0.4 30080
for port in 53 80 32526; do try pod 168.63.129.16 $port; done
`

func TestRealTraitsOfAzureProbes(t *testing.T) {
	dir := render(t, strings.Replace(header("ubuntu", "version: 1.36.4"), "metal", "azure", 1)+"nodes: [{name: cp1, roles: [control-plane]}, {name: w1}]")
	out, err := lab.NewSite(t).NewMachine(t, "w1", "ubuntu", 21, lab.Config(t, dir, "w1")).Inspect(defineRetry + azureProbe)
	require.NoError(t, err)
	assert.Equal(t, "30080 open\n53 open\n80 blocked\n32526 blocked\n", out)
}

func TestRealTraitsOfAnEC2PoolGetAProviderID(t *testing.T) {
	site := lab.NewCloudSite(t, "aws")
	dir := render(t, strings.Replace(header("debian", "version: 1.36.4"), "metal", "aws", 1)+
		"nodes: [{name: i-00000000000000001, roles: [control-plane]}]\npools: [{name: general, os: flatcar}]\n"+
		"cloud: {externalProvider: true}\n"+controlPlanePointer(site))
	out, err := site.NewMachine(t, "member", "flatcar", 31, lab.Config(t, dir, "general")).Inspect(
		"set -a; . /etc/bootsmith/node.env; mkdir -p /var/lib/bootsmith; sh /etc/bootsmith/name.sh; cat /var/lib/bootsmith/kubelet-flags")
	require.NoError(t, err)
	assert.Contains(t, strings.Fields(out), "--provider-id=aws:///eu-west-1a/i-0123456789abcdef0")
}

// The default route is on eth0. The node's addresses are on eth1, where Flannel would choose another IPv6 address.
func TestRealTraitsOfASecondCard(t *testing.T) {
	public, private := lab.NewSite(t), lab.NewSite(t)
	c := public.NewCluster(t, lab.Spec{
		OS:    "flatcar",
		Nodes: []lab.Node{{Name: "cp1", Roles: "control-plane, worker", Host: 11, Address: private.IPv4(11), More: fmt.Sprintf("secondAddress: %q", private.IPv6(11))}},
		More:  fmt.Sprintf("endpoint: {vip: %s}\nnetwork: {pods: [10.244.0.0/16, 'fd00:1::/56']}", private.IPv4(10)),
	})
	c.Use("cp1")
	c.PowerOn()
	cp := c.Machines["cp1"]
	cp.AddCard("eth1", private)
	on(t, cp, fmt.Sprintf("ip link set eth1 up; for a in %s %s %s; do ip address add $a/64 dev eth1 nodad; done; ip address add %s/24 dev eth1",
		private.IPv6(98), private.IPv6(11), private.IPv6(99), private.IPv4(11)))
	c.WaitReady(t)

	await := func(object, path, want string) {
		kubectl(t, c, "-n", "kube-system", "wait", "--for=create", "--timeout=1m", object)
		kubectl(t, c, "-n", "kube-system", "wait", "--for=jsonpath="+path+"="+want, "--timeout=1m", object)
	}
	await("pod/kube-vip-cp1", `{.spec.containers[0].env[?(@.name=="vip_interface")].value}`, "eth1")
	await("node/cp1", `{.metadata.annotations.flannel\.alpha\.coreos\.com/public-ipv6}`, private.IPv6(11))
	await("node/cp1", `{.metadata.annotations.flannel\.alpha\.coreos\.com/public-ip}`, private.IPv4(11))

	for _, test := range []struct{ why, nodeIP, vip, want string }{
		{"the VIP is on the other card's subnet", private.IPv4(11), public.IPv4(10), "eth0"},
		{"the VIP is on no subnet", private.IPv4(11), "192.0.2.10", "eth1"},
		{"IPv6, on the other card's subnet", private.IPv6(11), public.IPv6(10), "eth0"},
		{"IPv6, on the node's subnet", private.IPv6(11), private.IPv6(10), "eth1"},
	} {
		assert.Contains(t, on(t, cp, fmt.Sprintf("KUBELET_NODE_ARGS='--node-ip=%s ' sh /etc/bootsmith/vip.sh %s; grep -A1 vip_interface /etc/kubernetes/manifests/kube-vip.yaml",
			test.nodeIP, test.vip)), test.want, test.why)
	}
}
