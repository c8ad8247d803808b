package unpack

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"strconv"
	"strings"

	"github.com/coreos/ignition/v2/config/v3_4/types"
	"go.yaml.in/yaml/v3"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

// A Machine is the decoded content of an Ignition or cloud-init config, in a form common to both.
type Machine struct {
	// Files holds the units' text too.
	Files
	Modes map[string]fs.FileMode
	// Units maps each unit's name to "enabled", "disabled" or "masked".
	Units map[string]string
	// Other has the rest of the config by its keys, in a form that is only for comparing.
	Other map[string]string
	// other holds the same text, so that adding to a long value does not copy it.
	other map[string]*strings.Builder
}

// The decoders' own errors could quote a key.
var errNotAConfig = errors.New("this is not a whole config that bootsmith rendered\n  Give a file from out/nodes, or a directory with a copy of a control plane's /etc. For a pointer, give the file that it points to")

// ConfigFile reads an Ignition or cloud-init config, which may be compressed as user data.
func ConfigFile(path string) (Machine, error) {
	data, err := read(path)
	if err != nil {
		return Machine{}, err
	}
	return Config(data)
}

// Config is like ConfigFile, for a config that is already in memory.
func Config(data []byte) (Machine, error) {
	m := Machine{Files{}, map[string]fs.FileMode{}, map[string]string{}, map[string]string{}, map[string]*strings.Builder{}}
	for range 2 { // user data is wrapped once at most
		if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			if data, err = readAll(reader); err != nil {
				break
			}
		}
		text := strictyaml.Text(data)
		if finding := strictyaml.CheckSize(text); finding != nil {
			return Machine{}, fmt.Errorf("on line %d, %s\n  Give a file from out/nodes", finding.Line, finding.Message)
		}
		if strings.HasPrefix(text, "#cloud-config") {
			if err := m.readCloudConfig(text); err != nil {
				return Machine{}, err
			}
			return m, nil
		}
		var config types.Config
		if json.Unmarshal([]byte(text), &config) != nil {
			break
		}
		inner := config.Ignition.Config.Replace
		if inner.Source == nil {
			m.readIgnition(config)
			return m, nil
		}
		data = contents(inner)
	}
	return Machine{}, errNotAConfig
}

// File returns one of the files, or the zero File.
func (m Machine) File(path string) nodefiles.File {
	if content, has := m.Files[path]; has {
		return nodefiles.File{Path: path, Mode: m.Modes[path], Content: content}
	}
	return nodefiles.File{}
}

func (m Machine) add(path string, mode fs.FileMode, content string) {
	m.Files[path], m.Modes[path] = content, mode
}

func (m Machine) addOther(key string, value any) {
	if text, _ := json.Marshal(value); string(text) != "null" { // what was decoded can be encoded
		if m.other[key] == nil {
			m.other[key] = &strings.Builder{}
		}
		m.other[key].Write(text)
		m.Other[key] = m.other[key].String()
	}
}

// contents returns a resource's inline data, or nil if the resource is remote.
func contents(resource types.Resource) []byte {
	if resource.Source != nil {
		return decodeDataURL(*resource.Source)
	}
	return nil
}

func (m Machine) readIgnition(config types.Config) {
	for _, file := range config.Storage.Files {
		mode, content := 0o644, contents(file.Contents)
		if file.Mode != nil {
			mode = *file.Mode
		}
		m.add(file.Path, fs.FileMode(mode&0o7777), string(content))
		if content == nil || len(file.Append) > 0 || file.User != (types.NodeUser{}) || file.Group != (types.NodeGroup{}) {
			m.addOther("the source or owner of "+file.Path, file)
		}
	}
	for _, unit := range config.Systemd.Units {
		if unit.Contents != nil {
			m.add(nodefiles.UnitDir+unit.Name, 0o644, *unit.Contents)
		}
		for _, dropIn := range unit.Dropins {
			if dropIn.Contents != nil {
				m.add(nodefiles.UnitDir+unit.Name+".d/"+dropIn.Name, 0o644, *dropIn.Contents)
			}
		}
		if unit.Mask != nil && *unit.Mask {
			m.Units[unit.Name] = "masked"
		} else if unit.Enabled != nil {
			m.Units[unit.Name] = map[bool]string{true: "enabled", false: "disabled"}[*unit.Enabled]
		}
	}
	storage := config.Storage
	for key, value := range map[string]any{
		"passwd.users": config.Passwd.Users, "passwd.groups": config.Passwd.Groups, "storage.directories": storage.Directories, "storage.links": storage.Links,
		"storage.disks": storage.Disks, "storage.raid": storage.Raid, "storage.luks": storage.Luks, "storage.filesystems": storage.Filesystems,
		"kernelArguments.shouldExist": config.KernelArguments.ShouldExist, "kernelArguments.shouldNotExist": config.KernelArguments.ShouldNotExist,
	} {
		m.addOther(key, value)
	}
	if config.Ignition.Version = ""; !reflect.ValueOf(config.Ignition).IsZero() {
		m.addOther("ignition", config.Ignition)
	}
}

func (m Machine) readCloudConfig(text string) error {
	var config struct {
		Files []struct {
			Path, Permissions, Encoding, Content string
			More                                 map[string]any `yaml:",inline"`
		} `yaml:"write_files"`
		Commands []any          `yaml:"runcmd"`
		Name     string         `yaml:"fqdn"`
		More     map[string]any `yaml:",inline"`
	}
	if yaml.Unmarshal([]byte(text), &config) != nil {
		return errNotAConfig
	}
	for _, file := range config.Files {
		mode, err := strconv.ParseUint(file.Permissions, 8, 12)
		if err != nil {
			mode = 0o644
		}
		if data, err := base64.StdEncoding.DecodeString(file.Content); err == nil && strings.Contains(file.Encoding, "64") {
			file.Content = string(gunzipped(data, strings.HasPrefix(file.Encoding, "gz")))
		}
		if m.add(file.Path, fs.FileMode(mode), file.Content); len(file.More) > 0 {
			m.addOther("the source or owner of "+file.Path, file.More)
		}
	}
	if config.Name != "" {
		m.add("/etc/hostname", 0o644, config.Name+"\n")
	}
	for _, command := range config.Commands {
		line := fmt.Sprint(command)
		if unit, ok := strings.CutPrefix(line, "[systemctl enable --now --no-block "); ok {
			m.Units[strings.TrimSuffix(unit, "]")] = "enabled"
		} else if unit, ok := strings.CutPrefix(line, "[systemctl mask --now "); ok {
			m.Units[strings.TrimSuffix(unit, "]")] = "masked"
		} else if line != "[systemctl daemon-reload]" {
			m.addOther("runcmd", command)
		}
	}
	for key, value := range config.More {
		// Skip the hostname settings, which /etc/hostname already represents.
		if !strings.Contains(key, "hostname") && key != "manage_etc_hosts" {
			m.addOther(key, value)
		}
	}
	return nil
}

// gunzipped returns data as it is unless it is gzipped, and can be read.
func gunzipped(data []byte, gzipped bool) []byte {
	if reader, err := gzip.NewReader(bytes.NewReader(data)); gzipped && err == nil {
		if plain, err := readAll(reader); err == nil {
			return plain
		}
	}
	return data
}
