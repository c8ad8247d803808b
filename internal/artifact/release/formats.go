package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/kube"
)

// A version goes into cluster.yaml and into URLs, so each reader returns only what matches one of these.
var (
	finalVersion = regexp.MustCompile(`^\d{1,4}\.\d{1,4}\.\d{1,4}$`)
	fcosVersion  = regexp.MustCompile(`^\d{1,5}\.\d{8}\.\d{1,4}\.\d{1,4}$`)
	flatcarLine  = regexp.MustCompile(`(?m)^FLATCAR_VERSION="?(\d{1,5}\.\d{1,4}\.\d{1,4})"?\r?$`)
)

// readMarker reads a file such as stable-1.36.txt, which holds only a version.
func readMarker(text []byte) (string, error) {
	version := strings.TrimPrefix(strings.TrimSpace(string(text)), "v")
	if !finalVersion.MatchString(version) {
		return "", errors.New("it does not hold a version")
	}
	return version, nil
}

// readGitHub reads one page of a repository's releases. count includes those that are not returned.
func readGitHub(text []byte, tagPrefix string) (versions []string, count int, err error) {
	var releases []struct {
		Tag        string `json:"tag_name"`
		Draft      bool   `json:"draft"`
		Prerelease bool   `json:"prerelease"`
	}
	if json.Unmarshal(text, &releases) != nil {
		return nil, 0, errors.New("it is not a list of GitHub releases")
	}
	for _, r := range releases {
		version, hasPrefix := strings.CutPrefix(r.Tag, tagPrefix)
		if hasPrefix && !r.Draft && !r.Prerelease && finalVersion.MatchString(version) {
			versions = append(versions, version)
		}
	}
	return versions, len(releases), nil
}

// readEtcdTags reads a registry's list of tags.
func readEtcdTags(text []byte) ([]string, error) {
	var list struct {
		Tags []string `json:"tags"`
	}
	if json.Unmarshal(text, &list) != nil || len(list.Tags) == 0 {
		return nil, errors.New("it is not a list of an image's tags")
	}
	return slices.DeleteFunc(list.Tags, func(tag string) bool { return kube.EtcdVersion(tag) == "" }), nil
}

// readFlatcar reads a channel's version.txt.
func readFlatcar(text []byte) (string, error) {
	match := flatcarLine.FindSubmatch(text)
	if match == nil {
		return "", errors.New("it has no FLATCAR_VERSION")
	}
	return string(match[1]), nil
}

// readStream reads Fedora CoreOS's stream metadata. It adds the SHA-256 of each live image to checksums, by its URL.
func readStream(text []byte, arch string, checksums map[string]string) (string, error) {
	type file struct {
		Location string `json:"location"`
		SHA256   string `json:"sha256"`
	}
	type artifact struct {
		Release string                     `json:"release"`
		Formats map[string]map[string]file `json:"formats"`
	}
	var stream struct {
		Architectures map[string]struct {
			Artifacts map[string]artifact `json:"artifacts"`
		} `json:"architectures"`
	}
	if json.Unmarshal(text, &stream) != nil {
		return "", errors.New("it is not the metadata of a Fedora CoreOS stream")
	}
	metal := stream.Architectures[download.MachineName(arch)].Artifacts["metal"]
	if !fcosVersion.MatchString(metal.Release) {
		return "", fmt.Errorf("it names no release for %s", arch)
	}
	for _, format := range []string{"pxe", "iso"} {
		for _, image := range metal.Formats[format] {
			checksums[image.Location] = image.SHA256
		}
	}
	return metal.Release, nil
}
