package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	projectRoot = "../.."
	// user is a number, as Kubernetes cannot tell from a name that it is not root.
	user = 65532
)

// build writes an image that holds the daemon, its licence and the web's root certificates, on no base.
// The daemon needs nothing else: it is linked statically, and has its own time zones.
func build(tag, arch, out string) error {
	ref, err := name.NewTag(tag)
	if err != nil {
		return fmt.Errorf("-tag: %w", err)
	}
	licence, err := os.ReadFile(filepath.Join(projectRoot, "LICENSE"))
	if err != nil {
		return fmt.Errorf("run this in deploy/image: %w", err)
	}
	daemon, err := compile(arch)
	if err != nil {
		return err
	}
	layer, err := layerOf(daemon, licence)
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:       fmt.Sprintf("%d:%d", user, user),
			Env:        []string{"PATH=/bin", "STATE_DIRECTORY=/state/ringfence"},
			Volumes:    map[string]struct{}{"/state": {}},
			Entrypoint: []string{"/bin/ringfence"},
			Cmd:        []string{"serve"},
		},
	})
	if err != nil {
		return err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(out, ref, image)
}

func compile(arch string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "ringfence")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "ringfence")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/node")
	cmd.Dir = projectRoot
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compiling the daemon: %w\n%s", err, out)
	}
	return os.ReadFile(binary)
}

// rootCertificates lets the webhook post to https. It leaves out the roots that are trusted only in part, which PEM cannot say.
func rootCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// layerOf dates no file, so that the same binary gives the same digest.
func layerOf(daemon, licence []byte) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, file := range []struct {
		name    string
		mode    int64
		owner   int
		content []byte
	}{
		{name: "LICENSE", mode: 0o644, content: licence},
		{name: "bin/", mode: 0o755},
		{name: "bin/ringfence", mode: 0o755, content: daemon},
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/cert.pem", mode: 0o644, content: rootCertificates()},
		// A new volume that Docker mounts here takes this directory's owner.
		{name: "state/", mode: 0o700, owner: user},
	} {
		header := tar.Header{Name: file.name, Mode: file.mode, Uid: file.owner, Gid: file.owner, Size: int64(len(file.content))}
		if err := w.WriteHeader(&header); err != nil {
			return nil, err
		}
		if _, err := w.Write(file.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
}
