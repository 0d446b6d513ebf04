package controlplane

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// RepositoryRoot returns the nearest directory with a go.mod, from the working directory upwards.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod found: run this inside the startline repository")
}

// Assets returns the directory that holds etcd, kube-apiserver and kubectl, and installs them on
// first use.
func Assets() (string, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	script := exec.Command(filepath.Join(root, "hack", "kube-assets.sh"))
	script.Stderr = os.Stderr
	dir, err := script.Output()
	if err != nil {
		return "", fmt.Errorf("hack/kube-assets.sh: %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}
