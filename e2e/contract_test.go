package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/e2e/lab"
	"example.com/bootsmith/internal/dev/fakecluster"
	"example.com/bootsmith/internal/dev/fakecluster/contract"
	"example.com/bootsmith/pki"
)

// `make test` runs the same suite against the fake. Where they differ, this cluster is right.
func TestFakeClusterContract(t *testing.T) {
	c := lab.NewSite(t).Favoured().NewCluster(t, lab.Spec{OS: "flatcar", Nodes: append(controlPlanes(3), workers(1)...)})
	c.PowerOn()
	c.Use("cp1")
	c.WaitReady(t)
	checkOneCluster(t, c, "cp1", "cp2", "cp3")

	spec, err := cluster.Load(filepath.Join(c.Dir, "cluster.yaml"))
	require.NoError(t, err)
	state, err := pki.Open(filepath.Join(c.Dir, "state"), spec)
	require.NoError(t, err)
	admin, err := state.Admin(spec, time.Now(), time.Hour)
	require.NoError(t, err)
	node := func(name string) contract.Node {
		return contract.Node{Name: name, Address: c.Address(c.Machines[name].Host)}
	}
	target := contract.Target{
		Driver:        labDriver{c},
		ControlPlanes: [3]contract.Node{node("cp1"), node("cp2"), node("cp3")},
		Worker:        node("w1"),
		Version:       lab.KubernetesVersion(),
		Admin:         admin,
		Config:        c.Config,
		Dial:          new(net.Dialer).DialContext,
		Patience:      3 * time.Minute,
	}
	t.Run("port-forward", func(t *testing.T) { contract.RunPortForward(t, target) })
	contract.Run(t, target)
}

type labDriver struct{ cluster *lab.Cluster }

// The grace period is short because sleep, as process 1, ignores SIGTERM.
const contractPod = `
apiVersion: v1
kind: Pod
metadata: {namespace: %[1]s, name: %[2]s, labels: {app: %[2]s}}
spec:
  nodeName: %[3]s
  hostNetwork: true
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers: [{name: main, image: %[4]s, command: [sleep, "%[5]d"]}]
`

func (d labDriver) AddPod(t *testing.T, pod fakecluster.Pod) {
	seconds, phase := 3600, "Running"
	if pod.Finished {
		seconds, phase = 0, "Succeeded"
	}
	if !pod.Mirror { // which its kubelet makes
		lab.Eventually(t, lab.Patience, "the pod "+pod.Name+" to be taken", func() error {
			_, err := d.cluster.KubectlWithInput(fmt.Sprintf(contractPod, pod.Namespace, pod.Name, pod.Node, lab.ToolboxImage, seconds), "apply", "-f", "-")
			return err
		})
	}
	d.await(t, pod.Namespace, "pod/"+pod.Name, "{.status.phase}", phase)
	if pod.Guarded {
		kubectl(t, d.cluster, "create", "poddisruptionbudget", pod.Name, "--namespace", pod.Namespace, "--selector", "app="+pod.Name, "--min-available", "1")
		d.await(t, pod.Namespace, "poddisruptionbudget/"+pod.Name, "{.status.observedGeneration}", "1")
	}
}

func (d labDriver) await(t *testing.T, namespace, object, path, want string) {
	lab.Eventually(t, lab.Patience, object+" to have "+path+" "+want, func() error {
		got, err := d.cluster.Kubectl("get", "--namespace", namespace, object, "--output", "jsonpath="+path)
		if err == nil && got != want {
			return fmt.Errorf("it has %q", got)
		}
		return err
	})
}

func (d labDriver) Unguard(t *testing.T, namespace, name string) {
	kubectl(t, d.cluster, "delete", "poddisruptionbudget", name, "--namespace", namespace)
}

func (d labDriver) AddLearner(t *testing.T, peerURL string) {
	lab.Eventually(t, lab.Patience, "etcd to take a learner", func() error {
		_, err := etcdCall(d.cluster.Machines["cp1"], "cluster/member/add", fmt.Sprintf(`{"peerURLs": [%q], "isLearner": true}`, peerURL))
		return err
	})
}

func (d labDriver) RestartAPIServer(t *testing.T, node string) {
	machine := d.cluster.Machines[node]
	stopStaticPod(t, machine, "kube-apiserver")
	on(t, machine, "mv /root/kube-apiserver.yaml /etc/kubernetes/manifests")
	lab.Eventually(t, lab.Patience, "the API server to be ready", func() error {
		_, err := machine.Try("curl -fsSk -m 5 https://localhost:6443/readyz")
		return err
	})
}

func (d labDriver) PowerOff(_ *testing.T, node string) { d.cluster.Machines[node].PowerOff() }

func (d labDriver) PowerOn(_ *testing.T, node string) { d.cluster.PowerOn(node) }

func (d labDriver) Reinstall(_ *testing.T, node string) { provisionAgain(d.cluster, node) }

// Isolate uses the machine's firewall, because Unplug would cut the test off too.
func (d labDriver) Isolate(t *testing.T, node string) (heal func()) {
	var others []string
	for name, machine := range d.cluster.Machines {
		if name != node {
			others = append(others, d.cluster.Address(machine.Host))
		}
	}
	const rules = `iptables --wait %[1]s INPUT --source %[2]s --jump DROP
iptables --wait %[1]s OUTPUT --destination %[2]s --jump DROP`
	change := func(verb string) {
		on(t, d.cluster.Machines[node], fmt.Sprintf(rules, verb, strings.Join(others, ",")))
	}
	change("--insert")
	return func() { change("--delete") }
}

func (d labDriver) StopEtcd(t *testing.T, node string) {
	stopStaticPod(t, d.cluster.Machines[node], "etcd")
}

// stopStaticPod moves its manifest to /root, and waits until the kubelet has ended the process.
func stopStaticPod(t *testing.T, m *lab.Machine, name string) {
	on(t, m, fmt.Sprintf("mv /etc/kubernetes/manifests/%[1]s.yaml /root; while pgrep -x %[1]s; do sleep 0.2; done", name))
}
