package fakecluster_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/dev/fakecluster/contract"
	. "example.com/bootsmith/internal/dev/testkit"
)

func TestContract(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		f := boot(t, highlyAvailable)
		f.SetLeaseDuration(40) // as a real kubelet's
		contract.RunWithoutSubtests(t, f.contractTarget())
	})
}

func TestPortForwardContract(t *testing.T) {
	t.Parallel()
	f := boot(t, highlyAvailable)
	proxy, err := url.Parse(f.ProxyURL())
	require.NoError(t, err)
	target := f.contractTarget()
	target.Proxy = proxy
	contract.RunPortForward(t, target)
}

func (f *fixture) contractTarget() contract.Target {
	return contract.Target{
		Driver: fakeDriver{f.Cluster},
		ControlPlanes: [3]contract.Node{
			{Name: "cp1", Address: "10.0.0.11"},
			{Name: "cp2", Address: "10.0.0.12"},
			{Name: "cp3", Address: "10.0.0.13"},
		},
		Worker:   contract.Node{Name: "w1", Address: "10.0.0.21"},
		Version:  f.spec.Kubernetes.Version,
		Admin:    f.admin,
		Config:   func(node string) []byte { return f.Machine(node).Config() },
		Dial:     f.Dial,
		Patience: 3 * time.Minute,
	}
}

type fakeDriver struct{ fake *fakecluster.Cluster }

func (d fakeDriver) AddPod(_ *testing.T, pod fakecluster.Pod)     { d.fake.AddPod(pod) }
func (d fakeDriver) Unguard(_ *testing.T, namespace, name string) { d.fake.Unguard(namespace, name) }
func (d fakeDriver) AddLearner(_ *testing.T, peerURL string)      { d.fake.AddLearner(peerURL) }
func (d fakeDriver) RestartAPIServer(*testing.T, string)          { d.fake.Compact() }
func (d fakeDriver) PowerOff(_ *testing.T, node string)           { d.fake.Machine(node).PowerOff() }
func (d fakeDriver) StopEtcd(_ *testing.T, node string)           { d.fake.Machine(node).StopEtcd() }
func (d fakeDriver) PowerOn(_ *testing.T, node string)            { d.fake.Machine(node).PowerOn() }
func (d fakeDriver) Reinstall(_ *testing.T, node string)          { d.fake.Boot(d.fake.Machine(node).Config()) }

func (d fakeDriver) Isolate(_ *testing.T, node string) (heal func()) {
	machine := d.fake.Machine(node)
	machine.Isolate()
	return machine.Heal
}
