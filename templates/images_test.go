package templates_test

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/templates"
)

// images runs images.sh on a node that has a list of pins and a next one, and whose ctr knows these lines.
func images(t *testing.T, verb, input, listed string) string {
	script, err := templates.FS.ReadFile("scripts/images.sh")
	require.NoError(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{
		"images":      "a.example/x/app:1 sha256:aa 11 application/index\nb.example:5000/app:1 sha256:bb 22 application/image\n",
		"images.next": "a.example/x/app:1 sha256:cc 33 application/index\na.example/x/app:2 sha256:dd 44 application/index\n",
		"ctr":         "#!/bin/sh\ncase $4 in ls) echo '" + listed + "' ;; rm) echo \"$5\" ;; esac\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o755))
	}
	shell := exec.Command("sh", "-c", strings.ReplaceAll(string(script), "/etc/bootsmith", dir), "images.sh", verb)
	shell.Stdin = strings.NewReader(input)
	shell.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
	out, err := shell.Output()
	require.NoError(t, err)
	return string(out)
}

func TestNodeResolvesOnlyPinnedTags(t *testing.T) {
	ask := func(method, path string) http.Response {
		answer := images(t, "resolve", method+" "+path+" HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", "")
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(answer)), &http.Request{Method: method})
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return *response
	}
	pinned := ask("HEAD", "/v2/x/app/manifests/1?ns=a.example")
	assert.Equal(t, int64(11), pinned.ContentLength)
	assert.Equal(t, "application/index", pinned.Header.Get("Content-Type"))
	for path, digest := range map[string]string{
		"/v2/x/app/manifests/1?ns=a.example":         "sha256:aa",
		"/v2/x/app/manifests/2?ns=a.example":         "sha256:dd",
		"/v2/app/manifests/1?ns=b.example%3A5000":    "sha256:bb",
		"/v2/x/app/manifests/11?ns=a.example":        "",
		"/v2/x/app/manifests/1?ns=b.example":         "",
		"/v2/x/app/manifests/*?ns=a.example":         "",
		"/v2/x/app/manifests/sha256:aa?ns=a.example": "",
	} {
		response := ask("HEAD", path)
		assert.Equal(t, digest, response.Header.Get("Docker-Content-Digest"), path)
		assert.Equal(t, digest == "", response.StatusCode == http.StatusNotFound, path)
	}
	assert.Equal(t, http.StatusBadRequest, ask("GET", "/v2/x/app/blobs/sha256:aa?ns=a.example").StatusCode)
}

func TestNodeUntagsOnlyOtherContentUnderAPinnedTag(t *testing.T) {
	const listed = `REF TYPE DIGEST SIZE
a.example/x/app:1 application/index sha256:aa 1 MiB
b.example:5000/app:1 application/image sha256:ee 1 MiB
c.example/app:1 application/image sha256:ff 1 MiB`
	assert.Equal(t, "bootsmith: sha256:ee is not the pinned b.example:5000/app:1\n", images(t, "untag", "", listed))
}
