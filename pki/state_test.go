package pki_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	. "example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/lifecycle"
	"example.com/bootsmith/pki"
)

var today = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func update(t *testing.T, state *pki.State, text string, now time.Time) (*cluster.Cluster, []string) {
	t.Helper()
	c := Load(t, text)
	replaced, err := state.Update(c, now)
	require.NoError(t, err)
	return c, replaced
}

func files(t *testing.T, state *pki.State, node cluster.Node) map[string]string {
	credentials, err := state.Credentials(node)
	require.NoError(t, err)
	return credentials.Files
}

// certificate also checks that the key is the certificate's.
func certificate(t *testing.T, files map[string]string, name string) *x509.Certificate {
	pair, err := tls.X509KeyPair([]byte(files[name+".crt"]), []byte(files[name+".key"]))
	require.NoError(t, err, name)
	return pair.Leaf
}

func describe(c *x509.Certificate) string {
	usages := map[x509.ExtKeyUsage]string{x509.ExtKeyUsageServerAuth: "server", x509.ExtKeyUsageClientAuth: "client"}
	var used []string
	for _, usage := range c.ExtKeyUsage {
		used = append(used, usages[usage])
	}
	return fmt.Sprint(c.Issuer.CommonName, " > ", c.Subject.CommonName, " ", c.Subject.Organization, used, c.DNSNames, c.IPAddresses, c.URIs, " ", c.NotAfter.Sub(today).Hours()/24)
}

const everyRole = Header + `endpoint: {host: api.example.com, vip: 10.0.0.10, sans: [203.0.113.1]}
network: {services: [10.8.0.0/22], dnsDomain: k8s.test}
nodes:
  - {name: cp1, roles: [control-plane, etcd], address: 10.0.0.11}
  - {name: e1, roles: [etcd], address: e1.example.com}
  - {name: w1, roles: [etcd, worker], address: 10.0.0.21}
  - {name: w2, address: 10.0.0.22}
`

func TestEachRoleHoldsExactlyItsCertificates(t *testing.T) {
	var state pki.State
	c, _ := update(t, &state, everyRole, today)
	want := []map[string]string{{
		"ca":             "kubernetes > kubernetes [] [] [] [] [] 3650",
		"etcd/ca":        "etcd-ca > etcd-ca [] [] [] [] [] 3650",
		"front-proxy-ca": "front-proxy-ca > front-proxy-ca [] [] [] [] [] 3650",
		"apiserver": "kubernetes > kube-apiserver [] [server] [cp1 api.example.com api.bootsmith.internal kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.k8s.test] " +
			"[10.0.0.11 10.0.0.10 10.8.0.1 203.0.113.1] [] 365",
		"apiserver-kubelet-client": "kubernetes > kube-apiserver-kubelet-client [] [client] [] [] [] 365",
		"apiserver-etcd-client":    "etcd-ca > kube-apiserver-etcd-client [] [client] [] [] [] 365",
		"front-proxy-client":       "front-proxy-ca > front-proxy-client [] [client] [] [] [] 365",
		"etcd/server":              "etcd-ca > cp1 [] [server client] [cp1 localhost] [10.0.0.11 127.0.0.1 ::1] [] 365",
		"etcd/peer":                "etcd-ca > cp1 [] [server client] [cp1 localhost] [10.0.0.11 127.0.0.1 ::1] [] 365",
		"etcd/healthcheck-client":  "etcd-ca > kube-etcd-healthcheck-client [] [client] [] [] [] 365",
		"kubelet-server":           "kubernetes > system:node:cp1 [system:nodes] [server] [cp1] [10.0.0.11] [] 3650",
		"kube-vip":                 "kubernetes > bootsmith:kube-vip [] [client] [] [] [] 3650",
	}, {
		"etcd/server":             "etcd-ca > e1 [] [server client] [e1 e1.example.com localhost] [127.0.0.1 ::1] [] 3650",
		"etcd/peer":               "etcd-ca > e1 [] [server client] [e1 e1.example.com localhost] [127.0.0.1 ::1] [] 3650",
		"etcd/healthcheck-client": "etcd-ca > kube-etcd-healthcheck-client [] [client] [] [] [] 3650",
	}, nil, {
		"kubelet-server": "kubernetes > system:node:w2 [system:nodes] [server] [w2] [10.0.0.22] [] 3650",
		"enrol":          "kubernetes > system:node:w2 [bootsmith:enrol bootsmith:enrol:w2:1] [client] [] [] [] 365",
	}}
	for i, node := range c.Nodes {
		held, got, roots := files(t, &state, node), map[string]string{}, x509.NewCertPool()
		for _, ca := range []string{"ca.crt", "etcd/ca.crt", "front-proxy-ca.crt"} {
			roots.AppendCertsFromPEM([]byte(held[ca]))
		}
		for file := range held {
			if name, ok := strings.CutSuffix(file, ".key"); ok && file != "sa.key" {
				cert := certificate(t, held, name)
				got[name] = describe(cert)
				_, err := cert.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: today.Add(-23 * time.Hour), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
				assert.NoError(t, err, "%s works on a node whose clock is behind", name)
			}
		}
		if want[i] != nil {
			assert.Equal(t, want[i], got)
		} else {
			assert.ElementsMatch(t, strings.Fields("etcd/server etcd/peer etcd/healthcheck-client kubelet-server enrol"), slices.Collect(maps.Keys(got)))
		}
		credentials, err := state.Credentials(node)
		require.NoError(t, err)
		assert.Equal(t, i == 0, held["sa.key"] != "")
		assert.Equal(t, i == 0, len(credentials.EncryptionKeys) == 1)
	}
}

func TestKubeletClientIsInAdminGroupOnlyOnOlderVersions(t *testing.T) {
	for version, groups := range map[string]int{"1.32.13": 1, "1.33.11": 1, "1.33.12": 0, "1.34.7": 1, "1.34.8": 0, "1.36.0": 1, "1.36.1": 0, "1.37.0": 0} {
		var state pki.State
		c, _ := update(t, &state, strings.Replace(Pair, "1.36.4", version, 1), today)
		assert.Len(t, certificate(t, files(t, &state, c.Nodes[0]), "apiserver-kubelet-client").Subject.Organization, groups, version)
	}
}

func TestWorkerCannotPoseAsTheAPIServer(t *testing.T) {
	var state pki.State
	c, _ := update(t, &state, Pair+"  - {name: kubernetes, address: 10.0.0.5}\nendpoint: {host: 10.0.0.5}", today)
	for _, name := range []string{"kubernetes", "10.0.0.5"} {
		assert.Error(t, certificate(t, files(t, &state, c.Nodes[2]), "kubelet-server").VerifyHostname(name))
	}
}

func TestKeyAlgorithmSelectsRSA(t *testing.T) {
	var state pki.State
	c, _ := update(t, &state, Pair+"pki: {keyAlgorithm: rsa-2048}", today)
	assert.Equal(t, x509.RSA, certificate(t, files(t, &state, c.Nodes[1]), "enrol").PublicKeyAlgorithm)
	assert.Equal(t, x509.RSA, certificate(t, files(t, &state, c.Nodes[0]), "ca").PublicKeyAlgorithm)
}

func TestUpdateReissuesOnlyExpiredOrChangedCertificates(t *testing.T) {
	var state pki.State
	c, _ := update(t, &state, Pair, today)
	before, ca := files(t, &state, c.Nodes[0]), state.Fingerprint()

	_, replaced := update(t, &state, Pair+"  - {name: w2}", today.AddDate(0, 11, 0))
	assert.Empty(t, replaced)
	assert.Equal(t, before, files(t, &state, c.Nodes[0]))

	_, replaced = update(t, &state, Pair+"endpoint: {host: api.example.com}", today)
	assert.Equal(t, []string{"cp1: reissued apiserver, as its names or lifetime changed"}, replaced)

	_, replaced = update(t, &state, Pair+"endpoint: {host: api.example.com}", today.AddDate(1, 0, 1))
	assert.Len(t, replaced, 8)
	assert.Contains(t, replaced, "w1: reissued enrol, which expired on 2028-02-29")
	assert.Equal(t, ca, state.Fingerprint())

	update(t, &state, Pair, today.AddDate(9, 9, 0))
	held := files(t, &state, c.Nodes[0])
	assert.Equal(t, certificate(t, held, "ca").NotAfter, certificate(t, held, "apiserver").NotAfter, "no leaf outlives its CA")

	_, err := state.Update(c, today.AddDate(11, 0, 0))
	assert.ErrorContains(t, err, "the CA ca expired on 2037-02-26")
	_, err = state.Update(c, today.AddDate(-1, 0, 0))
	assert.ErrorContains(t, err, "the CA ca is valid from 2027-02-28 to 2037-02-26")
}

func TestChangingEtcdMembersNeedsRefoundOrARunningCluster(t *testing.T) {
	moved, later := strings.Replace(Pair, "10.0.0.11", "10.0.0.12", 1), today.AddDate(0, 2, 0)
	var state pki.State
	update(t, &state, Pair, today)
	assert.Equal(t, today.AddDate(0, 0, 30), lifecycle.Of(&state).FoundingDeadline())

	_, err := state.Update(Load(t, moved), later)
	assert.ErrorContains(t, err, "cp1 at 10.0.0.11")
	assert.ErrorContains(t, err, "refound")

	require.NoError(t, lifecycle.Of(&state).Refound(Load(t, moved+"etcd: {foundingWindow: 2d}"), later))
	update(t, &state, moved, later)
	assert.Equal(t, later.AddDate(0, 0, 2), lifecycle.Of(&state).FoundingDeadline())

	lifecycle.Of(&state).MarkRunning()
	update(t, &state, moved, later)
	assert.Equal(t, later.AddDate(0, 0, 2), lifecycle.Of(&state).FoundingDeadline(), "recording the cluster as running changes no config")
	update(t, &state, Pair, later)
	assert.Zero(t, lifecycle.Of(&state).FoundingDeadline())
	update(t, &state, moved, later)
	assert.Zero(t, lifecycle.Of(&state).FoundingDeadline(), "changing back does not reopen the founding window")
}
