package ops

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"example.com/bootsmith/internal/base/safefile"
	"example.com/bootsmith/internal/project"
	"example.com/bootsmith/internal/spec/profile"
)

//go:embed starter.yaml.tmpl
var starter string

// A control plane needs up to about this many bytes of user data, once it is packed.
const controlPlaneBytes = 24 << 10

// Init writes a starter cluster.yaml that renders without edits.
func Init(f *project.Folder, system, platform string) error {
	if _, err := os.Lstat(f.File); err == nil {
		return fmt.Errorf("%s already exists\n  Edit it, or name another file with -f", f.File)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var text strings.Builder
	err := template.Must(template.New("").Parse(starter)).Execute(&text, struct {
		OS, Platform, Version string
		OSes, Platforms       string
		VIP                   bool
		Pointer               string
	}{
		system, platform, profile.NewestKubernetes(),
		strings.Join(profile.Names(profile.OSes()), " | "), strings.Join(profile.Names(profile.Platforms()), " | "),
		profile.Platforms()[platform].FloatingAddresses,
		starterPointer(system, platform),
	})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(f.File), 0o755)
	}
	if err == nil {
		err = safefile.Write(f.File, []byte(text.String()), 0o644)
	}
	if err == nil {
		f.Changed("Wrote %s. List your machines under `nodes`, then run `bootsmith render`.", f.File)
	}
	return err
}

// starterPointer returns an example of userData.pointer, or "" if a control plane fits the platform's user data.
func starterPointer(system, platform string) string {
	limit := profile.Platforms()[platform].UserDataLimit
	if limit == 0 || limit >= controlPlaneBytes {
		return ""
	}
	if profile.OSes()[system].Butane == nil {
		return "https://configs.example.com/demo" // only Ignition reads s3 URLs
	}
	return "s3://example-bucket/demo"
}
