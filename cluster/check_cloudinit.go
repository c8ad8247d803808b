package cluster

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/spec/patch"
)

// cloudInitFields are the parts of a cloud-init patch that can run into the image or into other entries.
// A field of type any has several shapes in cloud-init's schema.
type cloudInitFields struct {
	Files                     []cloudInitFile `json:"write_files"`
	Packages, Bootcmd, Runcmd []any
	User, Users, Groups       any
	Swap                      struct{ Size any }
	Mounts                    [][]string
	DeviceAliases             map[string]string `json:"device_aliases"`
	DiskSetup                 map[string]struct {
		Layout    any
		Overwrite bool
	} `json:"disk_setup"`
	FSSetup []struct {
		Device    string
		Partition any
	} `json:"fs_setup"`
}

type cloudInitFile struct {
	Path, Encoding, Owner string
	Content               any // text, or an object for !!binary
	Source                *struct{}
	Append                bool
	Defer                 *bool
}

func (x *extrasChecker) addCloudInit(here strictyaml.Path, config json.RawMessage, nodes selection) {
	if config == nil || len(nodes.systems()) == 0 {
		return
	}
	fields := decodeFields[cloudInitFields](config)
	for i, file := range fields.Files {
		x.addCloudInitFile(here.At("write_files", i), file, nodes)
	}
	if fields.User != nil || fields.Users != nil || fields.Groups != nil {
		for _, name := range patch.CreatedByCloudInit(config) {
			x.accounts.add(name, accountEntry{}, nodes)
		}
	}
	if len(fields.Packages)+len(fields.Bootcmd) > 0 {
		x.makesAccounts.add(here, nodes)
	}
	x.checkCloudInitUser(here.At("user"), fields.User, false)
	users, _ := fields.Users.([]any)
	for i, user := range users {
		x.checkCloudInitUser(here.At("users", i), user, true)
	}
	for i, command := range fields.Runcmd {
		x.checkRunCommand(here.At("runcmd", i), command)
	}
	x.addCloudInitDisks(here, fields, nodes)
}

func (x *extrasChecker) addCloudInitFile(here strictyaml.Path, file cloudInitFile, nodes selection) {
	for _, name := range patch.OwnerNames(file.Owner) {
		x.accounts.add(name, accountEntry{here.At("owner"), file.Defer}, nodes)
	}
	written := writtenFile{path: file.Path, pathAt: here.At("path"), contentAt: here.At("content")}
	if text, ok := file.decoded(); !ok {
		x.refuseIfNew("cloud-init:encoding", here.At("content"), "this content is not "+file.Encoding+", so cloud-init would fail here and write none of the files after it",
			"Correct or remove encoding. Give compressed content in base64, with encoding: gz+b64.")
	} else if !file.Append && file.Source == nil {
		written.content = text
	}
	x.addWrittenFile(written, nodes)
}

// Python's decoder skips what is not base64.
var notBase64 = regexp.MustCompile(`[^A-Za-z0-9+/=]+`)

// Compressed content is unpacked only as far as a unit file may plausibly go.
const maxUnpackedBytes = 64 << 10

// decoded returns the file's content, or nil if it is too long to unpack, and whether it has the encoding that it claims.
func (f cloudInitFile) decoded() (text *string, ok bool) {
	content, isText := f.Content.(string)
	if !isText && f.Content != nil {
		return nil, true
	}
	data := []byte(content)
	if strings.HasSuffix(f.Encoding, "64") {
		encoded := notBase64.ReplaceAllString(content, "")
		unpadded, _, _ := strings.Cut(encoded, "=")
		var err error
		if data, err = base64.RawStdEncoding.DecodeString(unpadded); err != nil || len(encoded) < (len(unpadded)+3)/4*4 {
			return nil, false
		}
	}
	if strings.HasPrefix(f.Encoding, "gz") && len(data) > 0 {
		reader, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, false
		}
		if data, err = io.ReadAll(io.LimitReader(reader, maxUnpackedBytes)); err != nil || len(data) == maxUnpackedBytes {
			return nil, err == nil
		}
	}
	return new(string(data)), true
}

// checkCloudInitUser finds what makes cloud-init give up on this user and on all later ones.
func (x *extrasChecker) checkCloudInitUser(here strictyaml.Path, user any, needsName bool) {
	settings, ok := user.(map[string]any)
	if !ok {
		return
	}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool {
			return isSet(settings[key]) || isSet(settings[strings.ReplaceAll(key, "_", "-")])
		})
	}
	switch {
	case needsName && !has("name", "snapuser"):
		x.fail(here.At("name"), here.String()+" lacks name", "Add the user's name.")
	case has("system", "no_create_home") && has("ssh_authorized_keys", "ssh_import_id", "ssh_redirect_user"):
		x.refuseIfNew("cloud-init:users", here, "cloud-init fails on a user who has SSH keys but no home directory, and creates none of the later users", "Remove system and no_create_home, or the keys.")
	case has("ssh_redirect_user") && has("ssh_authorized_keys", "ssh_import_id"):
		x.refuseIfNew("cloud-init:users", here, "cloud-init fails on a user who has both ssh_redirect_user and SSH keys, and creates none of the later users", "Remove one of the two.")
	}
}

// isSet reports whether cloud-init takes a value as true.
func isSet(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0
	}
	return value != nil && value != false && value != ""
}

var (
	endsScript = regexp.MustCompile(`^(exit( [0-9]+)?|exec [a-z/][^\n]*)$`)
	reboots    = regexp.MustCompile(`^(sudo )?(/usr)?(/s?bin/)?((systemctl )?reboot( -[a-z-]+)*|shutdown -r now)$`)
)

// checkRunCommand finds a command that ends the one script that cloud-init makes of runcmd, which starts the bootstrap last.
func (x *extrasChecker) checkRunCommand(here strictyaml.Path, command any) {
	line, _ := command.(string)
	words, _ := command.([]any)
	for _, word := range words {
		text, _ := word.(string)
		line += " " + strings.ReplaceAll(text, "\n", " ")
	}
	line = strings.TrimSpace(line)
	switch line = line[strings.LastIndexByte(line, '\n')+1:]; {
	case endsScript.MatchString(line):
		x.refuseIfNew("cloud-init:runcmd", here, "all of runcmd is one script, and this ends it before the commands that start the bootstrap", "Remove the exit or exec, or run these lines with sh -c.")
	case reboots.MatchString(line):
		x.doubt("cloud-init:runcmd", here, "this may reboot the node before the later commands have enabled the bootstrap, and runcmd runs only once", "Use power_state: {mode: reboot}.")
	}
}

func (x *extrasChecker) addCloudInitDisks(here strictyaml.Path, fields cloudInitFields, nodes selection) {
	use := func(device string, kind deviceUseKind, here strictyaml.Path) {
		x.deviceUses.add(cmp.Or(fields.DeviceAliases[device], device), deviceUse{kind: kind, here: here}, nodes)
	}
	for _, device := range slices.Sorted(maps.Keys(fields.DiskSetup)) {
		if disk := fields.DiskSetup[device]; isSet(disk.Layout) && (disk.Overwrite || disk.Layout == "remove") {
			use(device, wipesTable, here.At("disk_setup", device))
		}
	}
	for i, fs := range fields.FSSetup {
		if fs.Partition == nil || fs.Partition == "none" {
			use(fs.Device, takesDevice, here.At("fs_setup", i, "device"))
		}
	}
	for i, entry := range fields.Mounts {
		if len(entry) > 2 && entry[2] == "swap" {
			x.swap.add(kubeletEntry{here: here.At("mounts", i), report: x.doubt}, nodes)
		} else if len(entry) > 1 {
			x.mounts.add(path.Clean(entry[1]), mount{here: here.At("mounts", i, 1), atBoot: true}, nodes)
		}
	}
	if size := fields.Swap.Size; isSet(size) && size != 0.0 && size != "0" {
		x.swap.add(kubeletEntry{here: here.At("swap"), report: x.refuse}, nodes)
	}
}
