// Package opensslfile writes and reads the format of `openssl enc -aes-256-ctr -iter 1`, because openssl is the only
// tool for encryption that every supported image has. One iteration is enough, as each key is random.
//
// The format hides the text, but does not show that it was changed. Where that matters, pin the file by its digest.
package opensslfile

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"io"
)

// A Salt must differ between the files that one key encrypts.
type Salt [8]byte

const (
	magic    = "Salted__"
	keyBytes = 32
)

func newStream(key string, salt Salt) (cipher.Stream, error) {
	derived, err := pbkdf2.Key(sha256.New, key, salt[:], 1, keyBytes+aes.BlockSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:keyBytes])
	if err != nil {
		return nil, err
	}
	return cipher.NewCTR(block, derived[keyBytes:]), nil
}

// Encrypt copies plain to a file, which `openssl enc -d` opens with the key as its password.
func Encrypt(file io.Writer, plain io.Reader, key string, salt Salt) error {
	stream, err := newStream(key, salt)
	if err != nil {
		return err
	}
	header := bytes.NewReader(append([]byte(magic), salt[:]...))
	_, err = io.Copy(file, io.MultiReader(header, cipher.StreamReader{S: stream, R: plain}))
	return err
}

// Reader returns the text of a file. With a wrong key, that text is noise.
func Reader(file io.Reader, key string) (io.Reader, error) {
	header := make([]byte, len(magic)+len(Salt{}))
	if _, err := io.ReadFull(file, header); err != nil {
		return nil, err
	}
	salt, found := bytes.CutPrefix(header, []byte(magic))
	if !found {
		return nil, errors.New("openssl did not encrypt this")
	}
	stream, err := newStream(key, Salt(salt))
	if err != nil {
		return nil, err
	}
	return cipher.StreamReader{S: stream, R: file}, nil
}
