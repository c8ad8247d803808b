package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakebmc"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

// A rack is a site whose machines are the systems of one BMC. A machine that boots an installer gets its node's config.
type rack struct {
	*site
	bmc *fakebmc.BMC
	url string
	// install is what a machine does that starts from the network, or from an image.
	install func(name, image string)
}

// The last part of each node's address and MAC address.
var rackHosts = map[string]int{"cp1": 11, "cp2": 12, "cp3": 13, "w1": 21}

// newRack renders the nodes, whose machines are off. The BMC's address is on loopback, or else on the fake's network.
func newRack(t *testing.T, address string, quirks fakebmc.Quirks, names ...string) *rack {
	r := &rack{site: &site{T: t, fake: fakecluster.New(t)}}
	r.install = func(name, _ string) { r.provision(name) }
	var machines []fakebmc.Machine
	for _, name := range names {
		machines = append(machines, r.machine(name))
	}
	r.bmc = fakebmc.New(t, address, quirks, machines...)
	if address == "127.0.0.1" {
		r.url = r.bmc.Listen(t)
	} else {
		r.url = "https://" + address
		go r.bmc.Serve(r.fake.Listen(address + ":443"))
	}
	text := Header + "nodes:\n"
	for _, name := range names {
		role := "worker"
		if strings.HasPrefix(name, "cp") {
			role = "control-plane"
		}
		text += fmt.Sprintf("  - {name: %s, roles: [%s], address: 10.0.0.%d, mac: '52:54:00:00:00:%[3]d', disk: /dev/sda,\n", name, role, rackHosts[name])
		text += fmt.Sprintf("     bmc: {url: '%s', system: %s, username: admin, password: {file: password}, fingerprint: '%s'}}\n",
			r.url, name, r.bmc.Fingerprint())
	}
	r.file = renderedCluster(t, text)
	rewrite(t, beside(r.file, "password"), fakebmc.Password+"\n")
	return r
}

func (r *rack) machine(name string) fakebmc.Machine {
	return fakebmc.Machine{
		ID: name, MACs: []string{"52:54:00:00:01:01", fmt.Sprint("52-54-00-00-00-", rackHosts[name])}, IsOn: true,
		OnStop: func() {
			if m := r.fake.Truth().Machine(name).Machine; m != nil {
				m.PowerOff()
			}
		},
		OnStart: func(source, image string) {
			if source != "None" {
				r.install(name, image)
			}
		},
	}
}

const bmcAddress = "10.0.9.1"

func runningRack(t *testing.T, quirks fakebmc.Quirks) *rack {
	r := newRack(t, bmcAddress, quirks, "cp1", "cp2", "cp3", "w1")
	r.fake.BootAll(outPath(r.file))
	r.ok("wait --timeout 30s")
	return r
}

// refuses also checks that no machine was touched, and no session left open.
func (r *rack) refuses(command string, want ...string) string {
	r.Helper()
	before := r.bmc.Changes()
	said := r.site.refuses(command, want...)
	assert.Equal(r, before, r.bmc.Changes(), command)
	r.checkLoggedOut()
	return said
}

func (r *rack) checkLoggedOut() {
	r.Helper()
	open, _ := r.bmc.Sessions()
	assert.Zero(r, open, "open sessions")
}

// whenBMCIsAsked calls a function before each request whose path has the given end.
func (r *rack) whenBMCIsAsked(method, end string, answer func(http.ResponseWriter) bool) {
	r.bmc.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		return request.Method == method && strings.HasSuffix(request.URL.Path, end) && answer(w)
	})
}

func TestReplaceAndBootNeedNoHands(t *testing.T) {
	usual := []string{"cp2: ForceOff", "cp2: boot Pxe Once", "cp2: On"}
	for name, test := range map[string]struct {
		quirks fakebmc.Quirks
		want   []string
	}{
		"by the schema":   {fakebmc.Quirks{}, usual},
		"no sessions":     {fakebmc.Quirks{NoSessions: true}, usual},
		"weak ETags":      {fakebmc.Quirks{WeakETags: true}, usual},
		"wrong ETags":     {fakebmc.Quirks{WrongETags: true}, usual},
		"settings object": {fakebmc.Quirks{SettingsObject: true}, usual},
		"slow power":      {fakebmc.Quirks{PowerDelay: 45 * time.Second}, usual},
		"ForceOn":         {fakebmc.Quirks{ResetTypes: []string{"ForceOn", "ForceOff"}}, []string{usual[0], usual[1], "cp2: ForceOn"}},
		"no ForceOff":     {fakebmc.Quirks{ResetTypes: []string{"On", "PowerCycle"}}, []string{usual[1], "cp2: PowerCycle"}},
	} {
		t.Run(name, func(t *testing.T) {
			InVirtualTime(t, func(t *testing.T) {
				r := runningRack(t, test.quirks)
				assert.Contains(t, r.ok("replace cp2 --force"), "`bootsmith arm cp2 --boot -f")
				said := r.ok("arm cp2 --boot")
				assert.Contains(t, said, "overwrites /dev/sda, also if that disk holds an earlier cp2")
				assert.Contains(t, said, "cp2 is booting from the network.")
				assert.Contains(t, said, "warning: no `bootsmith serve")
				assert.Equal(t, test.want, r.bmc.Changes())
				r.checkLoggedOut()
				assert.Contains(t, r.ok("wait --timeout 1m"), "4 nodes Ready")
			})
		})
	}
}

func TestBootBringsUpANewCluster(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1", "w1")
		r.ok("arm w1 --boot")
		r.fake.Machine("w1").SetBootstrap("join", "waiting", "")
		r.refuses("arm --all --boot", "w1 would be wiped", "again from the network, add --reinstall")
		assert.Contains(t, r.ok("arm --all --boot --reinstall"), "reinstalling them destroys it")

		// Nothing has recorded the cluster as running yet.
		r.refuses("arm cp1 --boot --reinstall --allow-etcd-data-loss", "cp1 is the only etcd member")
		r.refuses("arm w1 --boot", "w1 would be wiped")
		assert.Contains(t, r.ok("wait --timeout 1m"), "2 nodes Ready")
	})
}

func TestBootTakesOnlyAMachineThatWasGivenUp(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := runningRack(t, fakebmc.Quirks{})
		const inUse = "w1 would be wiped, but its machine may be in use"
		r.refuses("arm w1 --boot --force --reinstall", inUse, "bootsmith replace w1")
		r.kill("w1")
		r.refuses("arm w1 --boot", inUse)
		r.ok("replace cp1 --force")
		r.refuses("arm cp1 w1 --boot", inUse)

		// The old machine is stuck in its first boot. Its successor is not to be cut off in the same place.
		r.fake.Machine("cp1").SetBootstrap("install", "", "cannot download")
		r.ok("arm cp1 --boot")
		r.refuses("arm cp1 --boot", "cp1 would be wiped")
		r.ok("replace w1")
		r.ok("arm w1 --boot")
		r.fake.DeleteNode("w1")
		r.fake.Machine("w1").SetBootstrap("install", "", "")
		r.refuses("arm w1 --boot", inUse)
	})
}

func TestBootKeepsTheQuorumAndASpareAPIServer(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := runningRack(t, fakebmc.Quirks{})
		r.ok("replace cp1 --force")
		r.fake.Machine("cp2").StopAPIServer()
		r.refuses("arm cp1 --boot", "the API server is down on cp2", "--allow-api-outage")
		r.fake.Machine("cp2").HangEtcd()
		r.refuses("arm cp1 --boot --force --allow-api-outage", "without cp1, etcd would have 1 healthy member")
		r.ok("arm cp1 --boot --allow-api-outage --allow-quorum-loss")
	})
}

func TestBootTakesNoSilenceForProof(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := runningRack(t, fakebmc.Quirks{})
		r.ok("replace w1 --force")
		for _, name := range []string{"cp1", "cp2", "cp3"} {
			r.fake.Machine(name).StopAPIServer()
		}
		r.refuses("arm w1 --boot", "nothing shows whether w1 is in use", "add --force")
		r.refuses("arm cp1 --boot --force", "cp1 would be wiped")
		r.ok("arm w1 --boot --force")
	})
}

func TestBootReinstallsTheMachinesOfARestore(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1", "w1")
		r.ok("arm --all --boot")
		r.ok("wait --timeout 1m")
		r.ok("restore --force " + r.backUp() + publishAt)
		r.install = func(string, string) {}
		r.refuses("arm w1 --boot", "w1 would be wiped")
		assert.Contains(t, r.ok("arm cp1 --boot"), "cp1 is booting")
	})
}

func TestBootWithNoStateNeedsForce(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1", "w1")
		require.NoError(t, os.RemoveAll(beside(r.file, "state")))
		r.refuses("arm w1 --boot", "there is no state", "add --force")
		assert.Contains(t, r.ok("arm w1 --boot --force"), "cannot check whether the machines are in use")
		assert.Contains(t, r.bmc.Changes(), "w1: On")
	})
}

func TestBootHoldsTheLease(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := runningRack(t, fakebmc.Quirks{})
		r.ok("replace w1 --force")
		colleague := r.colleague()
		r.whenBMCIsAsked(http.MethodPatch, "/Systems/w1", func(http.ResponseWriter) bool {
			colleague.fails("reboot cp1", "another rollout is under way")
			return false
		})
		r.ok("arm w1 --boot")
	})
}

func TestBootChecksTheBMCBeforeItChangesAnything(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1", "w1")
		good, pin := Read(t, r.file), ", fingerprint: '"+r.bmc.Fingerprint()+"'"
		toPin := "Its fingerprint is sha256:" + r.bmc.Fingerprint()
		// Each edit is to w1, which comes last.
		for _, test := range []struct {
			from, to string
			want     []string
		}{
			{pin, "", []string{"the BMC of w1 has a certificate that is not trusted", "unknown authority", toPin, "bmc.fingerprint of w1"}},
			{r.bmc.Fingerprint(), strings.Repeat("0", 64), []string{"not the one that is pinned", toPin}},
			{bmcAddress, "10.0.9.2", []string{"the BMC of w1 cannot be reached at https://10.0.9.2"}},
			{"system: w1", "system: w2", []string{`has no system "w2", only cp1, w1`}},
			{bmcAddress + "', system: w1", "10.0.9.3'", []string{"has several systems: cp1, w1"}},
			{"{file: password}", "a wrong password", []string{"does not let admin log in", "The value (masked) for"}},
			{"{file: password}", "{env: NO_SUCH_PASSWORD}", []string{"cluster.yaml:10:", "NO_SUCH_PASSWORD is not set"}},
			{"{file: password}", "{file: gone}", []string{"cannot read nodes[1].bmc.password"}},
			{"00:00:21", "00:00:22", []string{"does not have the MAC address 52:54:00:00:00:22, but 52:54:00:00:00:21, 52:54:00:00:01:01"}},
			{good[strings.LastIndex(good, "bmc:"):], "}\n", []string{"w1 has no bmc"}},
			{"disk: /dev/sda", "os: debian", []string{"`serve` has no system for w1 to boot"}},
		} {
			if strings.HasPrefix(test.to, "10.0.9.3") {
				go r.bmc.Serve(r.fake.Listen("10.0.9.3:443"))
			}
			at := strings.LastIndex(good, test.from)
			r.edit(good[:at] + test.to + good[at+len(test.from):])
			r.ok("render")
			_, before := r.bmc.Sessions()
			said := r.refuses("arm --all --boot", test.want...)
			assert.NotContains(t, said, "wrong password")
			_, logins := r.bmc.Sessions()
			assert.LessOrEqual(t, logins-before, 2, "a password is tried once")
		}

		r.edit(strings.NewReplacer(pin, ", checkMAC: false", "00:00:21", "00:00:22").Replace(good) +
			fmt.Sprintf("trustedCAs: [{content: %q}]\n", r.bmc.Certificate()))
		r.ok("render")
		r.ok("arm --all --boot")
	})
}

func TestBootSendsTheLoginNowhereElse(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1")
		other := fakebmc.New(t, "10.0.9.2", fakebmc.Quirks{})
		go other.Serve(r.fake.Listen("10.0.9.2:443"))
		for _, target := range []string{"https://10.0.9.2", "http://" + bmcAddress} {
			r.whenBMCIsAsked(http.MethodPost, "/Sessions", func(w http.ResponseWriter) bool {
				w.Header().Set("Location", target+"/redfish/v1/SessionService/Sessions")
				w.WriteHeader(http.StatusTemporaryRedirect)
				return true
			})
			r.refuses("arm cp1 --boot", "leads to another host, or to plain http")
		}
		_, logins := other.Sessions()
		assert.Zero(t, logins)
	})
}

func TestBootOutlastsABusyBMCAndReportsABrokenOne(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1", "w1")
		busyUntil := time.Now().Add(20 * time.Second)
		r.whenBMCIsAsked(http.MethodPatch, "/Systems/w1", func(w http.ResponseWriter) bool {
			if time.Now().After(busyUntil) {
				r.bmc.EndSessions()
				r.bmc.Intercept(nil)
				return false
			}
			fakebmc.Fail(w, http.StatusServiceUnavailable, "ServiceTemporarilyUnavailable", "Busy.")
			return true
		})
		r.ok("arm w1 --boot")
		r.checkLoggedOut()

		r.whenBMCIsAsked(http.MethodPatch, "/Systems/cp1", func(w http.ResponseWriter) bool {
			fakebmc.Fail(w, http.StatusBadRequest, "GeneralError", "A job is\x1b pending.")
			return true
		})
		said := r.fails("arm cp1 --boot", "failed to set the boot source: HTTP 400: A job is pending\n", "cp1 may be left powered off")
		assert.NotContains(t, said, "is booting from")

		r.whenBMCIsAsked(http.MethodPost, "Reset", func(http.ResponseWriter) bool { return true })
		r.fails("arm cp1 --boot", "failed to power the machine on: it has accepted the request, but not carried it out")
		r.checkLoggedOut()
	})
}

func TestBootNeedsABMCThatOffersTheNetwork(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{BootSources: []string{"None", "Hdd"}}, "cp1")
		r.refuses("arm cp1 --boot", "does not offer the boot source Pxe")
		assert.Equal(t, 2, r.run("arm --boot").status)
	})
}

func TestInterruptedBootLogsOutAndSaysWhatItLeft(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := newRack(t, bmcAddress, fakebmc.Quirks{}, "cp1")
		ctx, interrupt := context.WithCancel(t.Context())
		r.whenBMCIsAsked(http.MethodPost, "Reset", func(http.ResponseWriter) bool {
			interrupt()
			return false
		})
		result := r.runUntil(ctx, "arm cp1 --boot")
		assert.Equal(t, 1, result.status)
		assert.Contains(t, result.stderr, "cp1 may be left powered off.\nbootsmith: interrupted")
		assert.Equal(t, []string{"cp1: ForceOff"}, r.bmc.Changes())
		r.checkLoggedOut()
		assert.Contains(t, r.ok("arm cp1 --boot"), "cp1 is booting")
	})
}

func TestBMCReachesNoNodeAndNoFile(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		r := runningRack(t, fakebmc.Quirks{})
		r.ok("apply --yes")
		before := configs(t, r.file)
		r.replaceText("username: admin, password: {file: password}", "username: root, password: {env: NO_SUCH_PASSWORD}")
		r.ok("render")
		assert.Equal(t, before, configs(t, r.file))
		r.checkUpToDate()

		r.edit(strings.ReplaceAll(Read(t, r.file), "{file: password}", fakebmc.Password))
		require.NoError(t, os.Remove(beside(r.file, "password")))
		var said string
		for _, command := range []string{"replace w1 --force", "arm w1 --boot", "wait", "nodes --json", "status --json", "explain w1"} {
			said += r.ok(command)
		}
		assert.NotContains(t, said, fakebmc.Password)
		for path, content := range tree(t, r.file) {
			assert.Equal(t, path == "cluster.yaml", strings.Contains(content, fakebmc.Password), path)
		}
		for name, config := range configs(t, r.file) {
			assert.NotContains(t, fmt.Sprint(Decode(t, []byte(config))), bmcAddress, name)
		}
	})
}

// The child is a process, which must get the folder's lock and work under its parent's Lease.
func TestProvisionBootsMachinesThroughTheirBMCs(t *testing.T) {
	t.Parallel()
	r := newRack(t, "127.0.0.1", fakebmc.Quirks{}, "cp1", "cp2", "cp3", "w1")
	r.fake.BootAll(outPath(r.file))
	r.ok("wait --timeout 30s")
	r.ok("apply --yes")
	r.edit(Read(t, r.file) + needsReplacing("cp2, w1"))
	r.fake.Endpoint("api.invalid:6443")
	child := fmt.Sprintf(`HTTPS_PROXY=%s NO_PROXY= no_proxy= bootsmith arm "$BOOTSMITH_NODE" --boot --server api.invalid -f '%s'`,
		r.fake.ProxyURL(), r.file)
	result := runIn(t.Context(), cli.Environment{Network: r.fake.Network()}, r.file, "apply", "--yes", "--provision", child)
	require.Zero(t, result.status, result.stderr)
	assert.NotContains(t, result.stderr, "rollout lock")
	assert.Equal(t, []string{
		"cp2: ForceOff", "cp2: boot Pxe Once", "cp2: On", "w1: ForceOff", "w1: boot Pxe Once", "w1: On",
	}, r.bmc.Changes())
	r.checkLoggedOut()
}
