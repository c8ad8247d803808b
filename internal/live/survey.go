package live

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"
	coordination "k8s.io/api/coordination/v1"
	core "k8s.io/api/core/v1"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/kube"
)

// A Survey is the cluster at one moment. Its JSON is that of `status --json`.
type Survey struct {
	API   API    `json:"api"`
	Nodes []Node `json:"nodes"`
	Etcd  Etcd   `json:"etcd"`

	unreadyAPIServers []string // by node name
}

// API says which API server answered, or why none did.
type API struct {
	Ready  bool   `json:"ready"`
	Server string `json:"server,omitempty"`
	Error  string `json:"error,omitempty"`
}

// A Node is one of cluster.yaml's, or a Node object that the file does not list.
type Node struct {
	Name    string         `json:"name"`
	Address string         `json:"address"`
	Roles   []cluster.Role `json:"roles"`
	Listed  bool           `json:"listed"`
	// Pool is the one that an unlisted node came from.
	Pool string `json:"pool,omitempty"`
	// Ready means that it has finished its bootstrap, and does all of its roles.
	Ready bool `json:"ready"`
	// Reason says what it lacks.
	Reason  string `json:"reason,omitempty"`
	Version string `json:"version,omitempty"`
	// Bootstrap is what its status port says, while that is open.
	Bootstrap *Bootstrap `json:"bootstrap,omitempty"`

	object *core.Node
	alive  bool // whether its kubelet is
}

// Bootstrap is how far a node has come.
type Bootstrap struct {
	Step    string `json:"step"`
	Message string `json:"message"`
	Error   string `json:"error,omitempty"`
}

// Node finds a node by name.
func (s Survey) Node(name string) (Node, bool) {
	if i := slices.IndexFunc(s.Nodes, func(n Node) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i], true
	}
	return Node{Name: name}, false
}

const probesAtOnce = 256

// Survey asks all that answers. What does not is part of the result, not an error.
func (c *Client) Survey(ctx context.Context) Survey {
	var s Survey
	var objects map[string]Node
	err := c.Connect(ctx)
	if err == nil {
		objects, err = c.nodeObjects(ctx)
	}
	if s.API = (API{Ready: true, Server: c.server}); err != nil {
		s.API = API{Error: err.Error()}
	}
	for _, listed := range c.topology.Nodes {
		node := objects[listed.Name]
		node.Name, node.Address, node.Roles, node.Listed = listed.Name, listed.Address, listed.Roles, true
		s.Nodes = append(s.Nodes, node)
		delete(objects, listed.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		s.Nodes = append(s.Nodes, objects[name])
	}

	var roles sync.WaitGroup
	if s.API.Ready {
		roles.Go(func() { s.unreadyAPIServers = c.unreadyAPIServers(ctx, directURL) })
	}
	if s.Etcd = (Etcd{Members: []Member{}, Foreign: c.topology.Adopted}); !s.Etcd.Foreign {
		roles.Go(func() { s.Etcd = c.surveyEtcd(ctx) })
	}
	var probes errgroup.Group
	probes.SetLimit(probesAtOnce)
	for i, node := range s.Nodes {
		// Among thousands, a worker that is Ready is taken to have finished.
		skipped := len(s.Nodes) > probesAtOnce && node.kubeletFault() == "" && slices.Equal(node.Roles, []cluster.Role{cluster.RoleWorker})
		if node.Listed && !skipped {
			probes.Go(func() error {
				s.Nodes[i].Bootstrap = askBootstrap(ctx, node.Name, net.JoinHostPort(node.Address, strconv.Itoa(kube.StatusPort)))
				return nil
			})
		}
	}
	_ = probes.Wait() // none fails
	roles.Wait()
	for i := range s.Nodes {
		s.Nodes[i].Reason = s.lack(s.Nodes[i])
		s.Nodes[i].Ready = s.Nodes[i].Reason == ""
	}
	return s
}

// A Node stays Ready for most of a minute after its machine has died. Its lease, renewed every 10 seconds, tells sooner.
const staleLease = 25 * time.Second

func (c *Client) nodeObjects(ctx context.Context) (map[string]Node, error) {
	var list core.NodeList
	if err := c.get(ctx, "/api/v1/nodes", &list); err != nil {
		return nil, err
	}
	var leases coordination.LeaseList
	now, err := c.request(ctx, http.MethodGet, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases", "", nil, &leases)
	if err != nil {
		return nil, err
	}
	alive := map[string]bool{}
	for _, lease := range leases.Items {
		alive[lease.Name] = lease.Spec.RenewTime != nil && now.Sub(lease.Spec.RenewTime.Time) < staleLease
	}
	nodes := map[string]Node{}
	for _, object := range list.Items {
		node := Node{Name: object.Name, Roles: []cluster.Role{}, Version: object.Status.NodeInfo.KubeletVersion, object: &object, alive: alive[object.Name]}
		if node.Pool = object.Labels[kube.PoolLabel]; node.Pool != "" {
			node.Roles = []cluster.Role{cluster.RoleWorker}
		}
		if len(object.Status.Addresses) > 0 {
			node.Address = object.Status.Addresses[0].Address
		}
		nodes[node.Name] = node
	}
	return nodes, nil
}

func (n Node) kubeletFault() string {
	if n.object == nil {
		return "it has not registered, and its status port does not answer"
	}
	if !n.alive {
		return "its kubelet has stopped reporting, and its status port does not answer"
	}
	if slices.ContainsFunc(n.object.Spec.Taints, func(t core.Taint) bool { return t.Key == kube.UninitializedTaint }) {
		return "no cloud controller manager has initialised its Node"
	}
	for _, condition := range n.object.Status.Conditions {
		if condition.Type == core.NodeReady && condition.Status == core.ConditionTrue {
			return ""
		} else if condition.Type == core.NodeReady {
			return "its Node is not Ready: " + printable(condition.Message)
		}
	}
	return "its Node is not Ready"
}

// lack is why a node is not Ready, or "".
func (s Survey) lack(n Node) string {
	if b := n.Bootstrap; b != nil {
		if b.Error != "" {
			return "step " + b.Step + " failed: " + b.Error
		}
		return strings.TrimSuffix("step "+b.Step+": "+b.Message, ": step "+b.Step)
	}
	if !slices.Equal(n.Roles, []cluster.Role{cluster.RoleEtcd}) {
		if !s.API.Ready {
			return "neither the API nor its status port answers"
		}
		if fault := n.kubeletFault(); fault != "" {
			return fault
		}
	}
	if fault := s.Etcd.fault(n.Name); fault != "" && slices.Contains(n.Roles, cluster.RoleEtcd) {
		return fault
	}
	if slices.Contains(s.unreadyAPIServers, n.Name) {
		return "its API server is not ready"
	}
	return ""
}

func (e Etcd) fault(name string) string {
	switch member, listed := e.Member(name); {
	case member.Healthy, e.Foreign:
		return ""
	case len(e.Members) == 0 || listed && member.Silent():
		return "its etcd member does not answer"
	}
	return "it is not a healthy member of etcd"
}

// askBootstrap returns nil unless the node of that name answers.
func askBootstrap(ctx context.Context, name, address string) *Bootstrap {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(probeTimeout)) // if this fails, so does the read
	fields := map[string]string{}
	for lines := bufio.NewScanner(io.LimitReader(conn, 16<<10)); lines.Scan(); {
		field, text, _ := strings.Cut(lines.Text(), ":")
		fields[field] = printable(text) // of several lines, the last
	}
	switch fields["node"] {
	case "":
		return &Bootstrap{Step: "start", Message: "it is up, but has told nothing yet"}
	case name:
		return &Bootstrap{fields["step"], fields["message"], fields["error"]}
	}
	return &Bootstrap{Step: "start", Error: "the machine at this address has the config of " + fields["node"]}
}

// printable makes text from the network safe for a terminal.
func printable(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == ' ' }), " ")
}
