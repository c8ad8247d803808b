package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/base/strictyaml"
)

// secretSource is a Secret without its UnmarshalJSON.
type secretSource Secret

// UnmarshalJSON takes a mapping with file or env, or the value itself.
func (s *Secret) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, &s.Value)
	}
	return json.Unmarshal(data, (*secretSource)(s))
}

func (s *Secret) textOr(other Text) Text {
	if s == nil {
		return other
	}
	return Text{Content: s.Value, File: s.File}
}

// A secretKind says how a secret's bytes become its value.
type secretKind int

const (
	secretFile secretKind = iota // unchanged
	secretManifest
	secretPassword // one line
	secretValue    // one line without its line end, or several with theirs
)

type secretUse struct {
	*Secret
	here strictyaml.Path
	kind secretKind
}

const secretFix = "Write it as {file: NAME.age} or {env: NAME}."

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// addSecret checks a secret that rendering needs, and lists it for ReadSecrets.
func (c *checker) addSecret(here strictyaml.Path, s *Secret, kind secretKind) {
	if c.checkSecret(here, s, kind) && s.File != "" {
		if _, err := fileSize(s.File); err != nil {
			c.fail(here.At("file"), fmt.Sprintf("cannot read the file of %s: %v", here, withoutPath(err)), namedFileFix)
		}
	}
	if s == nil || s.Value == "" {
		c.secrets = append(c.secrets, secretUse{s, here, kind})
	}
}

// checkSecret reports whether a secret has a usable source. A mistaken entry may be the value, so no message quotes it.
func (c *checker) checkSecret(here strictyaml.Path, s *Secret, kind secretKind) bool {
	switch {
	case s != nil && s.Value != "":
		c.setSecret(secretUse{s, here, kind}, s.Value)
	case s == nil || (s.File == "") == (s.Env == ""):
		if !c.document.Refused(here.At("file")) && !c.document.Refused(here.At("env")) {
			c.fail(here, here.String()+" needs one of file and env", secretFix)
		}
		return false
	case s.Env != "" && !variableName.MatchString(s.Env):
		c.fail(here.At("env"), here.String()+".env is not the name of an environment variable", "Give the name alone, with no $.")
		return false
	case s.File != "":
		s.File = c.pathOf(s.File)
	}
	return true
}

func (c *checker) addSecretText(entry strictyaml.Path, s *Secret, hasOtherSource bool, kind secretKind) {
	if hasOtherSource {
		c.fail(entry.At("secret"), entry.String()+" has a secret and also other content", "Keep one of the two.")
	}
	c.addSecret(entry.At("secret"), s, kind)
}

func (c *checker) setSecret(use secretUse, value string) {
	if use.kind != secretFile {
		value = strictyaml.Text([]byte(value))
	}
	line := strings.TrimRight(value, "\n")
	switch oneLine := !strings.Contains(line, "\n"); {
	case line == "":
		c.fail(use.here, use.here.String()+" is empty", "Give it a value.")
		return
	case use.kind == secretPassword && !oneLine:
		c.fail(use.here, use.here.String()+" has more than one line", "Keep only the password. Encode a service account's JSON key in base64.")
		return
	case use.kind == secretManifest && !c.checkKubernetesObjects(use.here, &Manifest{Text: Text{Content: value}}):
		return
	case use.kind >= secretPassword && oneLine:
		value = line
	}
	use.Value = value
}

// Read returns the content of the secret's environment variable or file. It decrypts an age file.
func (s Secret) Read() (string, error) {
	if s.File == "" {
		if value, set := os.LookupEnv(s.Env); set {
			return value, nil
		}
		return "", errors.New("the environment variable " + s.Env + " is not set")
	}
	data, err := readFile(s.File)
	if err == nil {
		data, err = agefile.Decrypt(data)
	}
	return string(data), err
}

// ReadSecrets sets the Value of each Secret that has none to what read returns, which is usually Secret.Read.
// Load does not, so that checking a cluster.yaml needs no key. Rendering needs the values. The error is a Problems.
// It leaves out the BMCs' passwords, which no config holds.
func (c *Cluster) ReadSecrets(read func(Secret) (string, error)) error {
	return c.readSecrets(c.secrets, read)
}

// ReadBMCPasswords is like ReadSecrets, for the BMCs of the named nodes.
func (c *Cluster) ReadBMCPasswords(read func(Secret) (string, error), names ...string) error {
	var uses []secretUse
	for i, node := range c.Nodes {
		if node.BMC != nil && slices.Contains(names, node.Name) {
			uses = append(uses, secretUse{node.BMC.Password, at("nodes", i, "bmc", "password"), secretPassword})
		}
	}
	return c.readSecrets(uses, read)
}

func (c *Cluster) readSecrets(uses []secretUse, read func(Secret) (string, error)) error {
	check := &checker{Cluster: c}
	for _, use := range uses {
		if use.Value != "" {
			continue
		}
		value, err := read(*use.Secret)
		if err == nil {
			check.setSecret(use, value)
			continue
		}
		cause, fix, explained := strings.Cut(err.Error(), "\n  ")
		if !explained {
			fix = "Make the secret available, and run the command again"
		}
		check.fail(use.here, fmt.Sprintf("cannot read %s: %s", use.here, cause), fix+".")
	}
	if len(check.problems) > 0 {
		return check.problems.sorted()
	}
	return nil
}
