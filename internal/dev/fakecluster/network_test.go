package fakecluster_test

import (
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

func assertTimeout(t *testing.T, err error) {
	t.Helper()
	assert.True(t, os.IsTimeout(err), "not a timeout: %v", err)
}

func TestDialReachesOnlyTheFake(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	outsider, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = outsider.Close() }()

	assertTimeout(t, f.dialError(outsider.Addr().String()))
	assert.NoError(t, f.dialError("10.0.0.11:6443"))
	assert.NoError(t, f.dialError(f.Machine("cp1").APIAddress()))
	assert.ErrorIs(t, f.dialError("10.0.0.21:6443"), syscall.ECONNREFUSED)
}

func TestPartitionCutsOnlyTheMachinesOwnAddress(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	cp1 := f.Machine("cp1")
	f.Endpoint("10.0.0.10:8443")
	watch, err := f.apiClient().Get(cp1API + leasesPath + "?watch=true")
	require.NoError(t, err)
	defer func() { _ = watch.Body.Close() }()

	cp1.Partition(2379)
	assertTimeout(t, f.dialError("10.0.0.11:2379"))
	assert.NoError(t, f.dialError("10.0.0.11:6443"))

	cp1.Partition()
	assertTimeout(t, f.dialError("10.0.0.11:6443"))
	_, err = io.ReadAll(watch.Body)
	assert.ErrorIs(t, err, io.ErrClosedPipe)
	assert.Equal(t, "ok", f.get("https://"+cp1.APIAddress()+"/readyz").body)
	assert.Equal(t, "ok", f.get("https://10.0.0.10:8443/readyz").body)

	cp1.Heal()
	assert.NoError(t, f.dialError("10.0.0.11:2379"))
}

func TestEndpointPrefersReadyAPIServers(t *testing.T) {
	t.Parallel()
	f := boot(t, highlyAvailable)
	const endpoint = "10.0.0.10:8443"
	f.Endpoint(endpoint)
	f.Machine("cp1").FailReadyz()
	for range 2 {
		f.get("https://" + endpoint + "/readyz")
	}
	assert.Equal(t, []fakecluster.Request{
		{Machine: "cp2", Method: http.MethodGet, Path: "/readyz", Query: url.Values{}},
		{Machine: "cp3", Method: http.MethodGet, Path: "/readyz", Query: url.Values{}},
	}, f.Requests())

	f.Machine("cp2").StopAPIServer()
	f.Machine("cp3").StopAPIServer()
	assert.Equal(t, http.StatusInternalServerError, f.get("https://"+endpoint+"/readyz").code)
	f.Machine("cp1").StopAPIServer()
	assert.ErrorIs(t, f.dialError(endpoint), syscall.ECONNREFUSED)
	f.Machine("cp1").StartAPIServer()
	assert.Equal(t, "ok", f.get("https://"+endpoint+"/readyz").body)
	f.RemoveEndpoint(endpoint)
	assertTimeout(t, f.dialError(endpoint))
}

func TestProxyGoesThroughDial(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	proxy, err := url.Parse(f.ProxyURL())
	require.NoError(t, err)
	client := f.apiClient()
	transport := client.Transport.(*http.Transport)
	transport.Proxy, transport.DialContext = http.ProxyURL(proxy), nil

	_, err = try(client, http.MethodGet, cp1API+"/readyz", "")
	assert.NoError(t, err)
	f.Machine("cp1").Partition()
	_, err = try(client, http.MethodGet, cp1API+"/readyz", "")
	assert.ErrorContains(t, err, "Bad Gateway")
	assert.Equal(t, []string{"10.0.0.11:6443", "10.0.0.11:6443"}, f.ProxyRequests())
}

func TestStatusPortIsOpenDuringBootstrap(t *testing.T) {
	t.Parallel()
	f := boot(t, Pair)
	const port = "10.0.0.21:10265"
	assert.ErrorIs(t, f.dialError(port), syscall.ECONNREFUSED)

	f.Machine("w1").SetBootstrap("join", "waiting", "")
	conn, err := f.Dial(t.Context(), "tcp", port)
	require.NoError(t, err)
	report, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Regexp(t, `^step:join\nsealed:[\w+/=]+$`, string(report))

	f.Machine("w1").FinishBootstrap()
	assert.ErrorIs(t, f.dialError(port), syscall.ECONNREFUSED)
}
