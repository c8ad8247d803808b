package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestVerifyRunsNoMoreHandshakesForMoreWorkers(t *testing.T) {
	handshakes := func(workers int) string {
		file := Write(t, Fleet(workers))
		mustRun(t, file, "render")
		return regexp.MustCompile(`\d+ TLS handshakes`).FindString(mustRun(t, file, "verify"))
	}
	few := handshakes(1)
	assert.NotEmpty(t, few)
	assert.Equal(t, few, handshakes(20))
}

func TestVerifyFindsEachBadWorkerAmongThoseThatShareAHandshake(t *testing.T) {
	const keys = "/etc/kubernetes/pki/"
	file, stranger := Write(t, Fleet(9)), Write(t, Fleet(9))
	mustRun(t, file, "render")
	mustRun(t, stranger, "render")
	take := func(from, donor, node string, names ...string) {
		for _, name := range names {
			tamper(t, file, node, keys+name, renderedFile(t, from, donor, keys+name))
		}
	}
	take(stranger, "n1", "n1", "enrol.crt", "enrol.key")
	take(stranger, "n2", "n2", "enrol.crt", "enrol.key")
	take(file, "n0", "n3", "kubelet-server.crt", "kubelet-server.key")
	take(stranger, "n4", "n4", "ca.crt")
	tamper(t, file, "n5", keys+"kubelet-server.key", "")
	const enrol = "/etc/bootsmith/enrol.conf"
	tamper(t, file, "n6", enrol, strings.Replace(renderedFile(t, file, "n6", enrol), "api.bootsmith", "other", 1))

	edited := regexp.MustCompile(`(?m)^.* has changed since it was rendered\n`)
	assert.Equal(t, `cp1: its API server cannot reach n3's kubelet as n3: n3's kubelet-server.crt lacks that name
cp1: its API server cannot reach n4's kubelet as n4: cp1's apiserver-kubelet-client.crt is not from the CA that the other end trusts
n1: its kubeadm join cannot reach cp1's API server as api.bootsmith.internal: n1's enrol.crt is not from the CA that the other end trusts
n2: its kubeadm join cannot reach cp1's API server as api.bootsmith.internal: n2's enrol.crt is not from the CA that the other end trusts
n4: its kubeadm join cannot reach cp1's API server as api.bootsmith.internal: cp1's apiserver.crt is not from the CA that the other end trusts
n5: kubelet-server.crt or its key is missing or damaged
n6: its kubeadm join cannot reach cp1's API server as other.internal: cp1's apiserver.crt lacks that name
`, edited.ReplaceAllString(run(file, "verify").stdout, ""))
}
