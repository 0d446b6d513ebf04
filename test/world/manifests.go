package world

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simbroker"
)

// The namespaces that the manifests are written for.
const (
	shippedSystemNamespace = "startline"
	shippedRunnerNamespace = "startline-runners"
)

func (i *Install) applyRBAC(ctx context.Context) error {
	objects, err := i.manifests("config/rbac")
	if err != nil {
		return err
	}
	for _, namespace := range i.namespaces() {
		if err := i.ControlPlane.CreateNamespace(ctx, namespace); err != nil {
			return err
		}
	}
	if err := i.ControlPlane.ApplyObjects(ctx, objects...); err != nil {
		return err
	}
	return i.awaitRBAC(ctx)
}

// awaitRBAC waits for the authoriser's cache, which follows the API with a short lag.
func (i *Install) awaitRBAC(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, pollInterval, time.Minute, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + i.SystemNamespace + ":" + serviceAccount(Score),
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: i.SystemNamespace, Verb: "create", Group: v1alpha1.GroupVersion.Group, Resource: "workflowjobs",
			},
		}}
		err := i.Kube.Create(ctx, review)
		return review.Status.Allowed, err
	})
	if err != nil {
		return fmt.Errorf("config/rbac does not let score create WorkflowJobs: %w", err)
	}
	return nil
}

func serviceAccount(role Role) string { return "startline-" + string(role) }

func (i *Install) namespaces() []string {
	return append([]string{i.SystemNamespace}, i.RunnerNamespaces...)
}

// manifests reads a directory of the repository, and moves its objects into this install.
func (i *Install) manifests(dir string) ([]*unstructured.Unstructured, error) {
	objects, err := simbroker.ReadManifests(filepath.Join(i.root, dir))
	return i.relocate(objects), err
}

// Apply applies manifests that are written for the namespaces startline and startline-runners to this
// install's. What is in startline-runners goes into every runner namespace.
func (i *Install) Apply(ctx context.Context, manifests []byte) error {
	objects, err := controlplane.Decode(manifests)
	if err != nil {
		return err
	}
	return i.ControlPlane.ApplyObjects(ctx, i.relocate(objects)...)
}

func (i *Install) relocate(objects []*unstructured.Unstructured) (moved []*unstructured.Unstructured) {
	for _, object := range objects {
		targets := i.RunnerNamespaces[:1]
		if object.GetNamespace() == shippedRunnerNamespace || (object.GetKind() == "Namespace" && object.GetName() == shippedRunnerNamespace) {
			targets = i.RunnerNamespaces
		}
		for _, runnerNamespace := range targets {
			own := object.DeepCopy()
			i.rename(own.Object, runnerNamespace)
			if own.GetKind() == "Namespace" {
				own.SetName(i.namespaceFor(own.GetName(), runnerNamespace))
			}
			if strings.HasPrefix(own.GetKind(), "ClusterRole") {
				own.SetName(i.clusterName(own.GetName()))
			}
			moved = append(moved, own)
		}
	}
	return moved
}

// rename rewrites the references to namespaces and ClusterRoles in a decoded manifest.
func (i *Install) rename(node map[string]any, runnerNamespace string) {
	if namespace, ok := node["namespace"].(string); ok {
		node["namespace"] = i.namespaceFor(namespace, runnerNamespace)
	}
	if name, ok := node["name"].(string); ok && node["kind"] == "ClusterRole" && node["apiGroup"] == rbacv1.GroupName {
		node["name"] = i.clusterName(name)
	}
	if values, ok := node["values"].([]any); ok && slices.Contains(values, any(shippedRunnerNamespace)) {
		values = nil
		for _, namespace := range i.RunnerNamespaces {
			values = append(values, namespace)
		}
		node["values"] = values
	}
	for _, value := range node {
		children, isList := value.([]any)
		if !isList {
			children = []any{value}
		}
		for _, child := range children {
			if child, ok := child.(map[string]any); ok {
				i.rename(child, runnerNamespace)
			}
		}
	}
}

func (i *Install) namespaceFor(shipped, runnerNamespace string) string {
	switch shipped {
	case shippedSystemNamespace:
		return i.SystemNamespace
	case shippedRunnerNamespace:
		return runnerNamespace
	default:
		return shipped
	}
}

// clusterName keeps installs' cluster-scoped objects apart, and leaves built-in names alone.
func (i *Install) clusterName(shipped string) string {
	if rest, ours := strings.CutPrefix(shipped, shippedSystemNamespace); ours {
		return i.SystemNamespace + rest
	}
	return shipped
}
