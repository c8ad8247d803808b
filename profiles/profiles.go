// Package profiles holds what bootsmith knows about each operating system,
// platform and download. A new one is a file here, not a branch in the code.
package profiles

import "embed"

// FS holds the profiles. Their names and fields may change between releases.
//
//go:embed os platform downloads.yaml releases.yaml
var FS embed.FS
