package change

import (
	"context"
	"fmt"
	"regexp"
)

// What a registry says of a tag that it lacks.
var missingTag = regexp.MustCompile(`manifest unknown|was deleted or has expired`)

// StageOS has the node install a version of its OS for the next boot.
func (h Host) StageOS(ctx context.Context, system, version string) error {
	switch err := h.do(ctx, "system", system, version); {
	case err == nil:
		return nil
	case system == "fcos" && missingTag.MatchString(err.Error()):
		return fmt.Errorf("quay.io has no image of Fedora CoreOS %s, as Fedora deletes a release's image after three months. "+
			"Run `bootsmith lock --update`, or correct versions.fcos. rpm-ostree said: %w", version, err)
	default:
		return fmt.Errorf("staging %s %s: %w", system, version, err)
	}
}

// Fetch has the node download a small file, through its proxy.
func (h Host) Fetch(ctx context.Context, url string) ([]byte, error) {
	text, err := h.Run(ctx, "system", nil, "fetch", url)
	return []byte(text), err
}
