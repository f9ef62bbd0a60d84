// Package datadir is a node's data folder: its lock, its generated secrets and
// the place of its SQLite store.
package datadir

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/weirproject/weir/internal/setting"
)

// The files in a data folder.
const (
	Store       = "weir.db"
	AdminKey    = "admin.key"
	TokenSecret = "token.secret"
	AdminURL    = "admin.url" // where the running server's admin API is
	NodeID      = "node.id"
	lockFile    = "lock"
)

// Dir is the path of a data folder, which need not exist yet.
type Dir string

// Path returns the path of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Lock makes the folder and claims it until unlock, or until the process ends.
func (d Dir) Lock() (unlock func(), err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, d.unwritable(err)
	}
	lock := flock.New(d.Path(lockFile), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	held, err := lock.TryLock()
	if err != nil {
		return nil, d.unwritable(err)
	}
	if !held {
		return nil, fmt.Errorf("another `weir serve` is using the data folder %s; stop it, or choose another folder with --data", d)
	}
	return func() { lock.Close() }, nil
}

// Read returns a one-line file's content.
func (d Dir) Read(name string) (string, error) {
	content, err := os.ReadFile(d.Path(name))
	return strings.TrimSpace(string(content)), err
}

// Write replaces a one-line file.
func (d Dir) Write(name, content string) error { return d.place(name, content, os.Rename) }

// Secret returns the random value in a file, and makes it if it is missing.
func (d Dir) Secret(name string) (string, error) {
	secret, err := d.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		random := make([]byte, setting.MinSecretBytes)
		_, _ = rand.Read(random) // never fails
		// Linking fails where the file exists, so two commands agree on one secret.
		if err := d.place(name, hex.EncodeToString(random), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
		secret, err = d.Read(name)
	}
	if err == nil && len(secret) < setting.MinSecretBytes {
		err = fmt.Errorf("%s holds fewer than %d bytes; delete it to have a new one made", d.Path(name), setting.MinSecretBytes)
	}
	return secret, err
}

// place writes a private file whole before it gets its name.
func (d Dir) place(name, content string, move func(from, to string) error) error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return d.unwritable(err)
	}
	file, err := os.CreateTemp(string(d), "."+name+"-*")
	if err != nil {
		return d.unwritable(err)
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(content + "\n")
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = move(file.Name(), d.Path(name))
	}
	if err != nil {
		return d.unwritable(err)
	}
	return nil
}

func (d Dir) unwritable(err error) error {
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	}
	return fmt.Errorf("cannot write to the data folder %s: %w", d, err)
}
