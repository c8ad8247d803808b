package live

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusPortIsReadAsUntrustedText(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	for answer, want := range map[string]string{
		"node:w1\nstep:install\nmessage:downloading https://a/b\n":   "step install: downloading https://a/b",
		"node:w1\nstep:join\nmessage:step join\n":                    "step join",
		"node:w1\nstep:join\nerror:first\nerror:\x1b[2Jlast\r\x00\n": "step join failed: [2Jlast",
		"node:w2\nstep:join\n":                                       "step start failed: the machine at this address has the config of w2",
		"":                                                           "step start: it is up, but has told nothing yet",
	} {
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _ = conn.Write([]byte(answer))
				_ = conn.Close()
			}
		}()
		assert.Equal(t, want, Survey{}.lack(Node{Bootstrap: askBootstrap(t.Context(), "w1", listener.Addr().String())}))
	}
	require.NoError(t, listener.Close())
	assert.Nil(t, askBootstrap(t.Context(), "w1", listener.Addr().String()))
}
