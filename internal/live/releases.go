package live

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"example.com/bootsmith/internal/live/wire"
)

// A Revision is Helm's record of one install, upgrade or rollback, as `helm upgrade --output json` also prints it.
type Revision struct {
	Number int `json:"version"`
	Info   struct{ Status string }
	Chart  struct {
		Metadata struct{ Name, Version string }
	}
	// Values may hold secrets. The chart gives them their shape.
	Values   map[string]any `json:"config"`
	Manifest string
}

// A Release is the state of a Helm release.
type Release struct {
	// Latest is nil if the release is not installed. Deployed is the last revision that succeeded, if any did.
	Latest, Deployed *Revision
	// Digest is what charts.sh has recorded of the inputs of Latest. It is "" if that revision is not bootsmith's.
	Digest string
}

// Release reads a release from the Secrets in which Helm keeps it.
func (c *Client) Release(ctx context.Context, namespace, name string) (release Release, err error) {
	var history []*core.Secret
	selector := meta.ListOptions{LabelSelector: "owner=helm,name=" + name}
	_, err = wire.List[core.SecretList](ctx, c.conn, "/api/v1/namespaces/"+namespace+"/secrets", selector, func(item runtime.Object) {
		history = append(history, item.(*core.Secret))
	})
	number := func(secret *core.Secret) int {
		n, _ := strconv.Atoi(secret.Labels["version"]) // Helm writes it
		return n
	}
	slices.SortFunc(history, func(a, b *core.Secret) int { return number(b) - number(a) })
	if err != nil || len(history) == 0 || history[0].Labels["status"] == "uninstalled" {
		return release, err
	}
	newest := func(label string, values ...string) *Revision {
		i := slices.IndexFunc(history, func(secret *core.Secret) bool { return slices.Contains(values, secret.Labels[label]) })
		if i < 0 || err != nil {
			return nil
		}
		var revision *Revision
		if revision, err = decodeRevision(history[i].Data["release"]); err != nil {
			err = fmt.Errorf("the Secret %s/%s is no Helm release: %w", namespace, history[i].Name, err)
		}
		return revision
	}
	labels := history[0].Labels
	release.Latest, release.Deployed = newest("version", labels["version"]), newest("status", "deployed", "superseded")
	// Later revisions inherit the labels. A rollback to bootsmith's own revision is as good as that one.
	own := newest("version", labels["bootsmith/revision"])
	if own != nil && own.Manifest == release.Latest.Manifest && own.Chart == release.Latest.Chart && reflect.DeepEqual(own.Values, release.Latest.Values) {
		release.Digest = labels["bootsmith/digest"]
	}
	return release, err
}

// A Secret holds a megabyte, which no real release inflates to more than this.
const maxReleaseSize = 256 << 20

func decodeRevision(data []byte) (*Revision, error) {
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	if err != nil {
		return nil, err
	}
	var revision Revision
	if err := json.NewDecoder(io.LimitReader(unzipped, maxReleaseSize)).Decode(&revision); err != nil {
		return nil, err
	}
	return &revision, nil
}
