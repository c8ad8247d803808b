package project

import (
	"encoding/base64"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/refusal"
)

// SecretMask replaces the secrets that have been read, wherever a node or another program quotes them.
func SecretMask(c *cluster.Cluster) *strings.Replacer {
	secrets := []*cluster.Secret{c.Proxy.Password}
	for _, login := range c.Registries {
		secrets = append(secrets, login.Password)
	}
	if login := c.Backup.Credentials; login != nil {
		secrets = append(secrets, login.AccessKey, login.SecretKey)
	}
	for _, file := range c.Files {
		secrets = append(secrets, file.Secret)
	}
	for _, manifest := range c.Manifests {
		secrets = append(secrets, manifest.Secret)
	}
	for _, chart := range c.Charts {
		secrets = slices.AppendSeq(secrets, maps.Values(chart.SecretValues))
	}
	var texts []string
	for _, secret := range slices.DeleteFunc(secrets, func(s *cluster.Secret) bool { return s == nil }) {
		texts = append(texts, base64.StdEncoding.EncodeToString([]byte(secret.Value)), strings.TrimPrefix(url.UserPassword("", secret.Value).String(), ":"))
		for line := range strings.Lines(secret.Value) {
			texts = append(texts, strings.TrimSpace(line))
		}
	}
	// A line such as } would mask too much.
	return MaskOf(slices.DeleteFunc(texts, func(text string) bool { return len(text) < 5 }))
}

// MaskText stands in the place of a secret.
const MaskText = "(masked)"

// MaskOf replaces each of these texts with MaskText. It sorts them.
func MaskOf(texts []string) *strings.Replacer {
	// The longest first, as one may begin with another.
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, text := range texts {
		pairs = append(pairs, text, MaskText)
	}
	return strings.NewReplacer(pairs...)
}

// Masked masks the secrets in text that may quote a node.
func (p *Project) Masked(text string) string { return SecretMask(p.Cluster).Replace(text) }

// WithoutSecrets masks the secrets in an error that may quote a node.
func (p *Project) WithoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	mask := SecretMask(p.Cluster)
	if refusals, refused := errors.AsType[refusal.Refusals](err); refused {
		for i := range refusals {
			refusals[i].Problem = mask.Replace(refusals[i].Problem)
		}
		return refusals
	} else if masked := mask.Replace(err.Error()); masked != err.Error() {
		return errors.New(masked)
	}
	return err
}
