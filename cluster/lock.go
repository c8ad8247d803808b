package cluster

import (
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/base/strictyaml"
)

// A Lock is the content of cluster.lock. It contains no secrets, and belongs in Git with cluster.yaml.
type Lock struct {
	// Path is where the file is, or would be.
	Path string `json:"-"`
	// Version is the file format's version, or 0 if there is no file.
	Version int `json:"version" jsonschema:"required"`
	// CA is the fingerprint of the cluster's CA, once it has one.
	CA string `json:"ca"`
	// FirstCA is the fingerprint of the cluster's first CA, which identifies the cluster. It is set once a rotation of the CA has begun.
	FirstCA string `json:"firstCA"`
	// KeyEpoch counts the passes of all key rotations so far.
	KeyEpoch int `json:"keyEpoch" jsonschema:"minimum=0,maximum=65535"`
	// EtcdCA is the fingerprint of the etcd CA. It is set only after a restore or a rotation has replaced the original etcd CA.
	EtcdCA string `json:"etcdCA"`
	// EtcdCABeforeRestore is the fingerprint of the previous etcd CA. It is kept until the restored cluster is seen running.
	EtcdCABeforeRestore string `json:"etcdCABeforeRestore"`
	// Generations holds the latest config generation of each node and pool that is past generation 1. Together
	// with EtcdCA, it reveals a state or config that is out of date.
	Generations map[string]int `json:"generations"`
	// EtcdTags holds the tag of etcd's image that was chosen for each Kubernetes version.
	EtcdTags map[string]string `json:"etcdTags"`
	// LastApply is the serial number of the last `apply` that this checkout has made or pulled.
	LastApply int `json:"lastApply" jsonschema:"minimum=0"`
	// Downloads pins what nodes download.
	Downloads []Pin `json:"downloads"`
	// Images pins the content of container images' tags.
	Images []ImagePin `json:"images"`
}

// An ImagePin records what a registry answers for one tag. For an image of several architectures, that is its index.
type ImagePin struct {
	// Image is REGISTRY/REPOSITORY:TAG, with nothing left out.
	Image     string `json:"image" jsonschema:"required"`
	Digest    string `json:"digest" jsonschema:"required"`
	Size      int64  `json:"size" jsonschema:"required,minimum=1"`
	MediaType string `json:"mediaType" jsonschema:"required"`
}

// A Pin records the digest of one download.
type Pin struct {
	Artifact string `json:"artifact" jsonschema:"required"`
	Version  string `json:"version" jsonschema:"required"`
	Arch     string `json:"arch" jsonschema:"required"`
	Digest   string `json:"digest" jsonschema:"required"`
	// Location is the URL that a chart repository's index gives for this version of a chart.
	Location string `json:"location,omitempty"`
}

// WithoutToken returns the pin with no login or query in its Location. Earlier releases recorded the query.
func (p Pin) WithoutToken() Pin {
	p.Location, _, _ = strings.Cut(p.Location, "?")
	p.Location = loginInURL.ReplaceAllString(p.Location, "$1")
	return p
}

var (
	digestPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	taggedImage   = regexp.MustCompile(`^[\w.:\[\]-]+(/[a-z0-9._-]+)+:\w[\w.-]*$`)
	loginInURL    = regexp.MustCompile(`^(\w+://)[^/]*@`)
	mediaType     = regexp.MustCompile(`^application/[\w.+-]+$`)
)

func (l *Lock) read(clusterFile string) (Problems, error) {
	l.Path = filepath.Join(filepath.Dir(clusterFile), "cluster.lock")
	document, problems, err := readYAML(l.Path, strictyaml.Reflect(l, "json", nil), l)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if document == nil {
		return problems, err
	}
	report := func(path strictyaml.Path, message, fix string) Problem {
		return problemIn(l.Path, strictyaml.Finding{Position: document.Locate(path), Message: message, Fix: fix})
	}
	if l.Version > 3 {
		return Problems{report(at("version"), "a newer bootsmith wrote this file", "Upgrade bootsmith.")}, nil
	}
	damaged := func(path strictyaml.Path, message string) {
		problems = append(problems, report(path, message, "Restore the file from Git."))
	}
	checkDigest := func(path strictyaml.Path, digest *string) {
		if *digest = strings.ToLower(*digest); !digestPattern.MatchString(*digest) && !document.Refused(path) {
			damaged(path, path.String()+" is not sha256: and 64 hex digits")
		}
	}
	for key, fingerprint := range map[string]*string{"ca": &l.CA, "firstCA": &l.FirstCA, "etcdCA": &l.EtcdCA, "etcdCABeforeRestore": &l.EtcdCABeforeRestore} {
		if *fingerprint != "" {
			checkDigest(at(key), fingerprint)
		}
	}
	for node, generation := range l.Generations {
		if !isDNSName(node) || generation < 1 || generation > math.MaxUint16 {
			damaged(at("generations", node), "this is not a node's name and its generation")
		}
	}
	for version, tag := range l.EtcdTags {
		if l.EtcdTags[version] = strings.ToLower(tag); !exactVersion.MatchString(version) || !isEtcdTagFor(version, l.EtcdTags[version]) {
			damaged(at("etcdTags", version), "this is not a Kubernetes version and a tag of its etcd image")
		}
	}
	for i := range l.Downloads {
		checkDigest(at("downloads", i, "digest"), &l.Downloads[i].Digest)
		if location := l.Downloads[i].Location; location != "" && !nodefiles.IsPlainURL(location) {
			damaged(at("downloads", i, "location"), "this is not a chart's URL")
		}
	}
	pinned := map[string]bool{}
	for i, pin := range l.Images {
		here := at("images", i)
		checkDigest(here.At("digest"), &l.Images[i].Digest)
		switch {
		case document.Refused(here.At("image")) || document.Refused(here.At("mediaType")):
		case !taggedImage.MatchString(pin.Image):
			damaged(here.At("image"), "this is not an image's full name and tag")
		case !mediaType.MatchString(pin.MediaType):
			damaged(here.At("mediaType"), "this is not the media type of an image")
		case pinned[pin.Image]:
			problems = append(problems, report(here.At("image"), pin.Image+" is pinned twice", "Delete one of the two lines."))
		}
		pinned[pin.Image] = true
	}
	return problems.sorted(), nil
}
