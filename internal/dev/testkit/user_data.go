package testkit

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// IncompressibleFile returns a files key whose one entry has that many random bytes, in hex.
func IncompressibleFile(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return fmt.Sprintf("files: [{path: /etc/noise, content: x%x}]\n", data)
}

// Tight changes a cluster.yaml that starts with Header, so that a control plane's config fits its user data only
// when it has no leaf certificates.
func Tight(text string) string {
	// About 1,000 bytes more or less would do too. Adjust it when a control plane's config changes by more than that.
	const ballast = 21900
	return strings.NewReplacer("fcos", "ubuntu", "metal", "openstack").Replace(text) + IncompressibleFile(ballast)
}
