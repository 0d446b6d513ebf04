package runnerpod

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Revision identifies the settings that reach a runner's pod or its registration. It hashes the spec and
// not the built pod, so that an upgrade of startline replaces no runner. A new field must be omitted when unset.
func Revision(pool *v1alpha1.RunnerPool) string {
	spec := &pool.Spec
	if spec.GitHub.ScaleSet != nil {
		// Labels and group belong to the set, not to its runners.
		spec = new(*spec)
		spec.Labels, spec.GitHub.RunnerGroup = nil, ""
	}
	hash := sha256.New()
	// Neither plain data nor a hash can make the encoder fail.
	_ = json.NewEncoder(hash).Encode(struct {
		Labels   []string                          `json:"labels,omitempty"`
		Group    string                            `json:"group,omitempty"`
		Mode     v1alpha1.ContainerMode            `json:"mode,omitempty"`
		Volume   *corev1.PersistentVolumeClaimSpec `json:"volume,omitempty"`
		Proxy    *v1alpha1.Proxy                   `json:"proxy,omitempty"`
		CABundle *v1alpha1.ConfigMapKey            `json:"ca,omitempty"`
		Template *v1alpha1.PodTemplate             `json:"template,omitempty"`
	}{
		slices.Sorted(slices.Values(spec.Labels)), spec.GitHub.RunnerGroup, spec.ContainerMode,
		spec.WorkVolumeClaim, spec.Proxy, spec.CABundle, spec.Template,
	})
	revision := hex.EncodeToString(hash.Sum(nil)[:5])
	if len(spec.Repositories) > 0 {
		revision += confinedSuffix
	}
	return revision
}

const confinedSuffix = "-confined"

// Confined tells whether a revision is from a time when the pool listed repositories.
func Confined(revision string) bool { return strings.HasSuffix(revision, confinedSuffix) }
