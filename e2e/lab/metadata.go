package lab

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// MetadataAddress is on the loopback interface of the tests' own network namespace, which has no way out.
const MetadataAddress = "169.254.169.254"

// A cloud is how a platform's machines tell where they run.
type cloud struct {
	ignitionPlatform, dataSource string
	dmi                          map[string]string
	answer                       func(*Machine, *http.Request) (body string, status int)
}

var clouds = map[string]cloud{
	"gce":       {"gcp", "GCE", map[string]string{"system-product-name": "Google Compute Engine"}, answerAsGCE},
	"openstack": {"openstack", "OpenStack", map[string]string{"system-product-name": "OpenStack Nova"}, answerAsOpenStack},
	"aws":       {"aws", "Ec2", map[string]string{"system-uuid": ec2UUID, "system-serial-number": ec2UUID}, answerAsEC2},
}

const ec2UUID = "ec2e1916-9099-7caf-fd21-012345abcdef"

// NewCloudSite makes a site whose machines get their configs from a mock of a platform's metadata service.
func NewCloudSite(t testing.TB, platform string) *Site {
	s := NewSite(t)
	s.cloud = new(clouds[platform])
	metadataOnce.Do(func() {
		Run(t, "ip", "address", "add", MetadataAddress+"/32", "dev", "lo")
		// Port 53 stands for the DNS that GCE serves from the same address.
		for _, port := range []string{"80", "53"} {
			listener, err := net.Listen("tcp", net.JoinHostPort(MetadataAddress, port))
			require.NoError(t, err)
			go func() { _ = http.Serve(listener, http.HandlerFunc(serveMetadata)) }() // until the tests end
		}
	})
	return s
}

var (
	metadataOnce sync.Once
	instances    sync.Map // from an address to its *Machine
)

// image is what a cloud's image has. A container has no DMI table, so cloud-init is given one.
func (c *cloud) image() map[string]string {
	dmi, _ := json.Marshal(c.dmi) // it is text
	return map[string]string{
		"etc/hosts":                                 "127.0.0.1 localhost\n::1 localhost\n" + MetadataAddress + " metadata.google.internal\n",
		"etc/cloud/cloud.cfg.d/99-platform.cfg":     "datasource_list: [" + c.dataSource + "]\n",
		"usr/lib/python3/dist-packages/lab-dmi.pth": "import cloudinit.dmi; cloudinit.dmi.read_dmi_data = " + string(dmi) + ".get\n",
		// The lab has no DHCP server, for which cloud-init's first stage would wait.
		"usr/sbin/dhcpcd": deleted,
	}
}

func serveMetadata(w http.ResponseWriter, r *http.Request) {
	client, _, _ := net.SplitHostPort(r.RemoteAddr)
	body, status := "", http.StatusNotFound
	if found, ok := instances.Load(client); ok {
		m := found.(*Machine)
		body, status = m.site.cloud.answer(m, r)
	}
	w.Header().Set("Metadata-Flavor", "Google")
	w.WriteHeader(status)
	_, _ = fmt.Fprint(w, body) // the client may have gone
}

// lookUp answers for a file, or lists a folder as EC2 does.
func lookUp(files map[string]string, path string) (string, int) {
	if body, ok := files[path]; ok {
		return body, http.StatusOK
	}
	listed := map[string]bool{}
	for file := range files {
		if rest, ok := strings.CutPrefix(file, strings.TrimSuffix(path, "/")+"/"); ok {
			listed[strings.SplitAfter(rest, "/")[0]] = true
		}
	}
	if len(listed) == 0 {
		return "", http.StatusNotFound
	}
	return strings.Join(slices.Sorted(maps.Keys(listed)), "\n"), http.StatusOK
}

func asJSON(value any) string {
	text, _ := json.Marshal(value) // it is text
	return string(text)
}

func answerAsGCE(m *Machine, r *http.Request) (string, int) {
	if r.Header.Get("Metadata-Flavor") != "Google" {
		return "", http.StatusForbidden
	}
	forwarded, _ := m.forwarded.Load().([]string)
	return lookUp(map[string]string{
		"instance/id": "1234", "instance/name": m.Name, "instance/zone": "projects/1/zones/lab-a",
		"instance/hostname":                           m.Name + ".lab-a.c.a-project-with-a-long-name.internal",
		"instance/attributes/user-data":               string(m.config),
		"instance/attributes":                         asJSON(map[string]string{"user-data": string(m.config)}),
		"instance/network-interfaces/0/forwarded-ips": asJSON(append([]string{}, forwarded...)),
	}, strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/computeMetadata/v1/"), "/"))
}

// Forward tells a machine on GCE which addresses load balancers send to it.
func (m *Machine) Forward(addresses ...string) { m.forwarded.Store(addresses) }

func (m *Machine) ec2Files(hostname string) map[string]string {
	return map[string]string{
		"user-data": string(m.config), "meta-data/instance-id": "i-0123456789abcdef0", "meta-data/local-ipv4": m.site.IPv4(m.Host),
		"meta-data/hostname": hostname, "meta-data/local-hostname": hostname, "meta-data/placement/availability-zone": "eu-west-1a",
		"dynamic/instance-identity/document": `{"region": "eu-west-1", "instanceId": "i-0123456789abcdef0", "availabilityZone": "eu-west-1a"}`,
	}
}

// answerAsEC2 demands IMDSv2.
func answerAsEC2(m *Machine, r *http.Request) (string, int) {
	const token = "lab-token=="
	_, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch {
	case path == "api/token" && r.Method == http.MethodPut && r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds") != "":
		return token, http.StatusOK
	case r.Header.Get("X-aws-ec2-metadata-token") != token:
		return "", http.StatusUnauthorized
	}
	return lookUp(m.ec2Files("ip-"+strings.ReplaceAll(m.site.IPv4(m.Host), ".", "-")+".eu-west-1.compute.internal second.example.com"), path)
}

func answerAsOpenStack(m *Machine, r *http.Request) (string, int) {
	top, path, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if top != "openstack" {
		return lookUp(m.ec2Files(m.Name+".novalocal"), path)
	}
	return lookUp(map[string]string{
		"": "latest", "latest/user_data": string(m.config),
		"latest/meta_data.json": asJSON(map[string]string{"uuid": ec2UUID, "name": m.Name, "hostname": m.Name + ".novalocal"}),
		// Some clouds have vendor data, whose lists must not take the place of ours.
		"latest/vendor_data.json": asJSON(map[string]string{"cloud-init": "#cloud-config\nwrite_files: [{path: /etc/from-vendor}]\n"}),
	}, path)
}
