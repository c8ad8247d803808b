package live

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/topology"
)

func TestUnreadyAPIServerIsToldFromOneOutOfReach(t *testing.T) {
	serve := func(status int) *httptest.Server {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		t.Cleanup(server.Close)
		return server
	}
	ready, silent, refusing := serve(http.StatusOK), httptest.NewUnstartedServer(nil), serve(http.StatusOK)
	t.Cleanup(silent.Close)
	urls := map[string]string{
		"ready":       ready.URL,
		"starting":    serve(http.StatusInternalServerError).URL,
		"silent":      "https://" + silent.Listener.Addr().String(),
		"refusing":    refusing.URL,
		"unreachable": "https://127.0.0.1:99999", // fails before any packet is sent
	}
	refusing.Close()

	for _, test := range []struct{ cp1, cp2, want string }{
		{"ready", "ready", ""},
		{"starting", "ready", "cp1"},
		{"unreachable", "starting", "cp2"},
		{"silent", "ready", "cp1"},
		{"refusing", "ready", "cp1"},
		{"refusing", "refusing", ""},
		{"unreachable", "ready", ""},
	} {
		nodes := []cluster.Node{{Name: "cp1", Address: test.cp1}, {Name: "cp2", Address: test.cp2}}
		client := Client{topology: &topology.Topology{ControlPlanes: nodes}, api: ready.Client()}
		unready := client.unreadyAPIServers(t.Context(), func(n cluster.Node) string { return urls[n.Address] })
		assert.Equal(t, test.want, strings.Join(unready, " "), test)
	}
}
