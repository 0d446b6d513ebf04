package cli

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/config"
	"startline.dev/startline/pkg/kube"
)

// newHelmHookCommand has the steps that the chart's Jobs run, because Helm cannot do them itself.
func newHelmHookCommand(flags *clusterFlags) *cobra.Command {
	command := &cobra.Command{Use: "helm-hook", Short: "Run a step of the Helm chart", Hidden: true}
	command.AddCommand(&cobra.Command{
		Use: "apply-crds", Short: "Bring the CRDs up to this version", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			client, err := flags.connect()
			if err != nil {
				return err
			}
			return applyCRDs(command.Context(), client)
		},
	}, &cobra.Command{
		Use: "delete-pools NAMESPACE...", Short: "Delete the pools, and wait until they are gone", Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, namespaces []string) error {
			client, err := flags.connect()
			if err != nil {
				return err
			}
			return deletePools(command.Context(), client, namespaces, command.OutOrStdout())
		},
	})
	return command
}

func applyCRDs(ctx context.Context, client *kube.Client) error {
	generic, err := metadata.NewForConfigAndClient(client.Config, client.HTTP)
	if err != nil {
		return err
	}
	crds := generic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	files, err := fs.Glob(config.Files, "crd/*.yaml")
	if err != nil {
		return err
	}
	for _, file := range files {
		content, err := config.Files.ReadFile(file)
		if err != nil {
			return err
		}
		var crd metav1.PartialObjectMetadata
		if err := yaml.Unmarshal(content, &crd); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		// The name is Helm's own, so that a later install meets no conflict.
		if _, err := crds.Patch(ctx, crd.Name, types.ApplyPatchType, content, metav1.PatchOptions{FieldManager: "helm", Force: new(true)}); err != nil {
			return fmt.Errorf("applying %s: %w", crd.Name, err)
		}
	}
	return nil
}

// deletePools outlasts a failure of the API server, since it may have to wait for hours.
func deletePools(ctx context.Context, client *kube.Client, namespaces []string, out io.Writer) error {
	reported := ""
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		left, err := deleteRemainingPools(ctx, client, namespaces)
		progress := fmt.Sprint("pools that wait for their jobs: ", left)
		if err != nil {
			progress = "trying again: " + err.Error()
		}
		if progress != reported {
			reported = progress
			_, _ = fmt.Fprintln(out, progress) // Only the pod's log would miss it.
		}
		return err == nil && len(left) == 0, nil
	})
}

func deleteRemainingPools(ctx context.Context, client *kube.Client, namespaces []string) (left []string, err error) {
	for _, namespace := range namespaces {
		if namespace == metav1.NamespaceAll {
			continue // That would delete another install's pools.
		}
		if err := client.Pools(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			return nil, err
		}
		pools, err := client.Pools(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, pool := range pools.Items {
			left = append(left, namespace+"/"+pool.Name)
		}
	}
	return left, nil
}
