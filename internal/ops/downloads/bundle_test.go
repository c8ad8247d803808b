package downloads

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/bundle"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/dev/testkit"
)

func TestBundleFetchesAChartWithTheTokenThatTheLockLacks(t *testing.T) {
	repository := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.String() {
		case "/index.yaml":
			_, _ = fmt.Fprint(w, "entries: {app: [{version: 1.0.0, urls: ['app.tgz?token=hunter2']}]}")
		case "/app.tgz?token=hunter2":
			_, _ = fmt.Fprint(w, "the chart")
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer repository.Close()
	c := testkit.Load(t, testkit.Pair+"charts: [{name: app, version: 1.0.0, url: '"+repository.URL+"'}]\n")
	for _, when := range []string{"unpinned", "pinned"} {
		dir := &bundle.Dir{Path: t.TempDir(), Client: repository.Client()}
		chart, err := fetch(t.Context(), c, dir, download.Charts(c)[0].Archive)
		require.NoError(t, err, when)
		assert.Equal(t, "the chart", testkit.Read(t, dir.File(chart)), when)
		assert.Equal(t, repository.URL+"/app.tgz", chart.Location, when)
		c.Lock.Downloads = []cluster.Pin{chart.Pin}
	}
}
