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

// starterPointer returns an example of userData.pointer, or "" if the platform keeps user data private.
func starterPointer(system, name string) string {
	platform := profile.Platforms()[name]
	if !platform.UserDataVisible {
		return ""
	}
	return platform.ExamplePointer("demo", system)
}
