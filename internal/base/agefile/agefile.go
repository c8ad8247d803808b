// Package agefile encrypts files with age, and decrypts them with the operator's private key.
package agefile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"

	"example.com/bootsmith/internal/base/strictyaml"
)

// IdentityVariable is the environment variable that holds the path of the operator's private key.
const IdentityVariable = "BOOTSMITH_IDENTITY"

const maxIdentityBytes = 1 << 20

// IsPrivateKey reports whether text looks like a private key, which no message may show.
func IsPrivateKey(text string) bool {
	text = strings.ToUpper(text)
	return strings.Contains(text, "AGE-SECRET-KEY-") || strings.Contains(text, "AGE-PLUGIN-") || strings.Contains(text, "PRIVATE KEY")
}

// ParseRecipient parses an age or SSH public key.
func ParseRecipient(text string) (age.Recipient, error) {
	switch {
	case strings.HasPrefix(text, "ssh-"):
		return agessh.ParseRecipient(text)
	case strings.HasPrefix(text, "age1pq1"):
		return age.ParseHybridRecipient(text)
	}
	return age.ParseX25519Recipient(text)
}

// Same reports whether two lists hold the same recipients, in any order.
func Same(recipients, others []string) bool {
	return len(Missing(recipients, others))+len(Missing(others, recipients)) == 0
}

// Missing returns the recipients that are not in others. It ignores the comments of SSH keys.
func Missing(recipients, others []string) []string {
	key := func(text string) []string {
		fields := strings.Fields(text)
		return fields[:min(len(fields), 2)]
	}
	return slices.DeleteFunc(slices.Clone(recipients), func(recipient string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return slices.Equal(key(recipient), key(other)) })
	})
}

// CheckOwnKey returns an error if the operator could not decrypt a file that is encrypted to the recipients.
func CheckOwnKey(recipients []string) error {
	if os.Getenv(IdentityVariable) == "" {
		return errors.New(IdentityVariable + " is not set")
	}
	keys, err := loadIdentities()
	if err != nil {
		reason, _, _ := strings.Cut(err.Error(), "\n") // the caller has its own advice
		return errors.New(reason)
	}
	sample, err := Text(nil, recipients)
	if err != nil {
		return err
	}
	if _, err := age.Decrypt(armor.NewReader(bytes.NewReader(sample)), keys...); err != nil {
		return fmt.Errorf("the key in %s is not among them", os.Getenv(IdentityVariable))
	}
	return nil
}

// Writer returns a writer that encrypts to the recipients. The caller must close it to complete the file.
func Writer(to io.Writer, recipients []string) (io.WriteCloser, error) {
	keys := make([]age.Recipient, len(recipients))
	for i, text := range recipients {
		var err error
		if keys[i], err = ParseRecipient(text); err != nil {
			return nil, err
		}
	}
	return age.Encrypt(to, keys...)
}

// Text encrypts to age's ASCII armor, which survives Git's conversion of line endings.
func Text(plain []byte, recipients []string) ([]byte, error) {
	var text bytes.Buffer
	armored := armor.NewWriter(&text)
	encrypted, err := Writer(armored, recipients)
	if err != nil {
		return nil, err
	}
	_, err = encrypted.Write(plain)
	err = errors.Join(err, encrypted.Close(), armored.Close())
	return text.Bytes(), err
}

// Tidy normalizes the encoding, line endings and white space of a key file or armored file, which editors may have changed.
func Tidy(data []byte) string {
	var text strings.Builder
	for line := range strings.FieldsFuncSeq(strictyaml.Text(data), func(r rune) bool { return r == '\n' || r == '\r' }) {
		text.WriteString(strings.TrimSpace(line) + "\n")
	}
	return text.String()
}

// ErrDamaged means that the file is corrupt, so that no key could decrypt it.
var ErrDamaged = errors.New("it is damaged")

// ErrOtherKey means that another key may decrypt the file.
var ErrOtherKey = errors.New("it is not encrypted to the key")

const binaryHeader = "age-encryption.org/"

// IsEncrypted reports whether data starts as a binary or armored age file does.
func IsEncrypted(data []byte) bool {
	return bytes.HasPrefix(data, []byte(binaryHeader)) || bytes.HasPrefix(data, []byte(armor.Header))
}

// Decrypt is like Reader, for a small file whose armor an editor may have saved again.
func Decrypt(data []byte) ([]byte, error) {
	if tidy := []byte(Tidy(data)); bytes.HasPrefix(tidy, []byte(armor.Header)) {
		data = tidy
	}
	plain, err := Reader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if data, err = io.ReadAll(plain); err != nil {
		return nil, ErrDamaged
	}
	return data, nil
}

// Reader returns a reader that decrypts a binary or armored age file. Any other file passes through unchanged.
func Reader(file io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(file)
	start, _ := buffered.Peek(len(armor.Header)) // a shorter file is not encrypted
	if file = buffered; string(start) == armor.Header {
		file = armor.NewReader(buffered)
	} else if !IsEncrypted(start) {
		return buffered, nil
	}
	keys, err := loadIdentities()
	if err != nil {
		return nil, err
	}
	plain, err := age.Decrypt(file, keys...)
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		return nil, fmt.Errorf("%w in %s\n"+
			"  Use another key, or have one of its recipients add yours to secrets.recipients and run `bootsmith render`", ErrOtherKey, os.Getenv(IdentityVariable))
	} else if err != nil {
		return nil, ErrDamaged
	}
	return plain, nil
}

func loadIdentities() ([]age.Identity, error) {
	const fix = "\n  Set " + IdentityVariable + " to the path of a file from age-keygen, or of an SSH key with no passphrase"
	path := os.Getenv(IdentityVariable)
	if path == "" {
		return nil, errors.New("it is encrypted" + fix)
	} else if IsPrivateKey(path) {
		return nil, errors.New(IdentityVariable + " contains a private key, not a path" + fix)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w"+fix, IdentityVariable, err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxIdentityBytes))
	if err != nil {
		return nil, fmt.Errorf("%s: %w"+fix, IdentityVariable, err)
	}
	text := Tidy(data)
	// The parsers' own errors could quote the key.
	if keys, err := age.ParseIdentities(strings.NewReader(text)); err == nil {
		return keys, nil
	}
	if key, err := agessh.ParseIdentity([]byte(text)); err == nil {
		return []age.Identity{key}, nil
	}
	return nil, errors.New(path + " is not a private key in a supported format" + fix)
}
