package bundle_test

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFetchImageAsksTheMirrorWhateverItsHostLooksLike(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	address := server.Listener.Addr().String()
	for mirror, repository := range map[string]string{
		"http://nexus/k8s": "k8s/pause", "http://nexus": "pause", "http://my_nexus/a/b": "a/b/pause", "http://nexus.example.com:8081/k8s": "k8s/pause",
	} {
		image, err := random.Image(100, 1)
		require.NoError(t, err)
		reference, err := name.ParseReference(address + "/" + repository + ":1")
		require.NoError(t, err)
		require.NoError(t, remote.Write(reference, image))

		host, _, _ := strings.Cut(strings.TrimPrefix(mirror, "http://"), "/")
		dir := newBundle(t)
		dir.Client.Transport = &http.Transport{DialContext: func(ctx context.Context, network, dialed string) (net.Conn, error) {
			if dialed != host && dialed != host+":80" {
				return nil, &net.AddrError{Err: "not the mirror", Addr: dialed}
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		}}
		dir.Mirrors = map[string]string{"*": mirror}
		_, err = dir.FetchImage(t.Context(), "registry.example.com/pause:1", nil)
		assert.NoError(t, err, mirror)
	}
}
