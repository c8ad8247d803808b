package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/internal/strict"
)

// extras checks the files, units and manifests that users add.
func (c *checker) extras() {
	for i := range c.Files {
		file, here := &c.Files[i], at("files", i)
		if file.Mode = cmp.Or(file.Mode, "0644"); file.Mode > "0777" {
			c.fail(here.At("mode"), "Ignition drops the setuid, setgid and sticky bits of "+file.Mode, "Use 0777 or less, and set those bits from a unit.")
		}
		c.nodePath(here.At("path"), file.Path, c.selected(here, &file.Selector))
		if file.File != "" && c.text(here, &file.Text) && windowsScript.MatchString(file.Content) {
			c.fail(here.At("file"), quote(file.File)+" is a script with a byte order mark or CRLF line ends, which Linux cannot run", "Save it as plain UTF-8 with LF line ends.")
		}
	}
	for i := range c.Units {
		c.selected(at("units", i), &c.Units[i].Selector)
		c.unit(at("units", i), &c.Units[i])
	}
	for i := range c.Manifests {
		c.manifest(at("manifests", i), &c.Manifests[i])
	}
}

var windowsScript = regexp.MustCompile("^(\ufeff#!|#![^\n]*\r\n)")

// text fills in Content from File, and says whether there is content to check.
func (c *checker) text(here strict.Path, text *Text) bool {
	switch {
	case c.document.Refused(here.At("content")) || c.document.Refused(here.At("file")):
		return false
	case (text.Content == "") == (text.File == ""):
		c.fail(here, here.String()+" needs one of content and file", "Give the text as content, or name a file beside cluster.yaml.")
		return false
	case text.File == "":
		return true
	}
	content, ok := c.fileText(here.At("file"), text.File, "Give the path of a file, relative to cluster.yaml.")
	text.Content = content
	return ok
}

// fileText reads a file that cluster.yaml names.
func (c *checker) fileText(here strict.Path, name, fix string) (string, bool) {
	path := filepath.FromSlash(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(c.file), path)
	}
	// Opening a pipe would wait for ever.
	data, err := []byte(nil), errors.New("not a regular file")
	if info, statErr := os.Stat(path); statErr != nil || info.Mode().IsRegular() {
		data, err = readFile(path)
	}
	if err != nil {
		c.fail(here, fmt.Sprintf("cannot read %s: %v", quote(path), reason(err)), fix)
	}
	return string(data), err == nil
}

var (
	unitName  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.\\-]{0,150}(@[A-Za-z0-9:_.\\-]{0,80})?\.(service|socket|timer|path|mount|automount|target|slice)$`)
	ownedUnit = regexp.MustCompile(`^(bootsmith.*|kubelet\.service|containerd\.service)$`)
)

func (c *checker) unit(here strict.Path, u *Unit) {
	if !unitName.MatchString(u.Name) {
		c.fail(here.At("name"), quote(u.Name)+" is not a unit's name", "Use letters, digits and hyphens, and a suffix such as .service or .timer.")
	}
	c.unitOwner(here.At("name"), u.Name)
	hasText, installable := u.Text != Text{}, true
	if hasText && c.text(here, &u.Text) {
		u.Content = strict.Text([]byte(u.Content))
		options, err := unit.DeserializeOptions(strings.NewReader(u.Content))
		if err != nil || len(options) == 0 {
			c.fail(here, "the text of "+quote(u.Name)+" is not a unit file", "Write [Section] lines and Key=value lines, each under 2,048 bytes.")
			return
		}
		installable = slices.ContainsFunc(options, func(o *unit.UnitOption) bool { return o.Section == "Install" })
	}
	installable = installable && !strings.Contains(u.Name, "@.")
	if u.Enabled == nil {
		u.Enabled = new(installable && !u.Masked)
	}
	switch {
	case u.Masked && (hasText || *u.Enabled):
		c.fail(here.At("masked"), "a masked unit cannot have text or be enabled", "Remove masked, or the rest.")
	case *u.Enabled && !installable:
		c.fail(here.At("enabled"), quote(u.Name)+" cannot be enabled: it is a template or has no [Install] section", "Add [Install] with WantedBy=multi-user.target, or name an instance.")
	case !hasText && !u.Masked && !*u.Enabled:
		c.fail(here, quote(u.Name)+" has no text and is not enabled, so nothing would change", "To stop a unit of the image, set masked: true.")
	}
}

func (c *checker) unitOwner(here strict.Path, name string) {
	if ownedUnit.MatchString(name) {
		c.fail(here, "bootsmith manages the unit "+quote(name), "To change it, add a drop-in under files, at /etc/systemd/system/UNIT.d/50-NAME.conf.")
	}
}

func (c *checker) manifest(here strict.Path, m *Manifest) {
	if m.URL == "" {
		if m.SHA256 != "" {
			c.fail(here.At("sha256"), "sha256 goes with url", "Remove it.")
		}
		if c.text(here, &m.Text) {
			m.Content = strict.Text([]byte(m.Content))
			c.objects(here, m.Content)
		}
		return
	}
	if m.Text != (Text{}) {
		c.fail(here, here.String()+" has a url and also text", "Keep one of url, content and file.")
	}
	if parsed := c.url(here.At("url"), m.URL, "https", "http"); parsed != nil && parsed.User != nil {
		c.fail(here.At("url"), "a manifest's URL cannot hold a login", noLogin)
	}
	if m.SHA256 = strings.TrimPrefix(strings.ToLower(m.SHA256), "sha256:"); !digestPattern.MatchString("sha256:" + m.SHA256) {
		c.fail(here.At("sha256"), "a manifest's url needs the sha256 of its content", "Give the 64 hex digits that `curl -L URL | sha256sum` prints.")
	}
}

// objects refuses text that kubectl would. It may hold Secrets, so it is not shown.
func (c *checker) objects(here strict.Path, manifest string) {
	decoder, found := yaml.NewDecoder(strings.NewReader(manifest)), 0
	for {
		var object *struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string `yaml:"kind"`
		}
		err := decoder.Decode(&object)
		switch {
		case errors.Is(err, io.EOF) && found > 0:
			return
		case err != nil || object != nil && (object.APIVersion == "" || object.Kind == ""):
			c.fail(here, fmt.Sprintf("document %d of this manifest is not a Kubernetes object", found+1), "Give valid YAML with apiVersion and kind; expand Helm templates first.")
			return
		case object != nil:
			found++
		}
	}
}
