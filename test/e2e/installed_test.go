package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/world"
)

// installFromACopy runs go install in a copy of the tree, which is no git checkout, and deletes the copy.
func installFromACopy(t *testing.T) (binary string) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := controlplane.RepositoryRoot()
	must(err)
	entries, err := os.ReadDir(root)
	must(err)
	tree, bin := t.TempDir(), t.TempDir()
	for _, entry := range entries {
		from, to := filepath.Join(root, entry.Name()), filepath.Join(tree, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), entry.Name() == "bin":
		case entry.IsDir():
			must(os.CopyFS(to, os.DirFS(from)))
		default:
			content, err := os.ReadFile(from)
			must(err)
			must(os.WriteFile(to, content, 0o600))
		}
	}
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/startline")
	install.Dir = tree
	install.Env = append(install.Environ(), "GOBIN="+bin)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %v\n%s", err, output)
	}
	must(os.RemoveAll(tree))
	return filepath.Join(bin, "startline")
}

// revokeTheWorldsRights undoes the bindings of config/rbac, so that only those applied later count.
func revokeTheWorldsRights(t *testing.T, w *world.World) {
	t.Helper()
	for _, namespace := range []string{w.SystemNamespace, w.Namespace} {
		w.Must(w.Kube.DeleteAllOf(t.Context(), &rbacv1.RoleBinding{}, client.InNamespace(namespace)))
	}
	var bindings rbacv1.ClusterRoleBindingList
	w.Must(w.Kube.List(t.Context(), &bindings))
	for _, binding := range bindings.Items {
		if strings.HasPrefix(binding.Name, w.SystemNamespace) {
			w.Must(w.Kube.Delete(t.Context(), &binding))
		}
	}
}

func TestTheInstalledProgramNeedsNothingFromItsSourceTree(t *testing.T) {
	t.Parallel()
	binary := installFromACopy(t)
	if version, report, code := runInstalled(t, binary, "", "version"); code != 0 || !strings.HasPrefix(string(version), "startline ") {
		t.Errorf("version prints %q and %q, and exits with %d", version, report, code)
	}
	manifests, report, code := runInstalled(t, binary, "", "manifests", "--variant", "standalone", "--image", "registry.example.com/startline:1")
	if code != 0 {
		t.Fatalf("manifests exits with %d:\n%s", code, report)
	}

	w := world.New(t, world.Options{Topology: world.StandaloneOnly, Binary: binary, Replicas: map[world.Role]int{world.Standalone: 0}})
	revokeTheWorldsRights(t, w)
	w.Must(w.Apply(t.Context(), manifests))
	w.Must(w.Services.Add(t.Context(), world.Standalone))
	w.CreatePool("linux")
	awaitServedBy(t, w, w.GitHub, w.QueueJobs("linux", 1, 0)[0], "linux")
	w.GitHub.FinishAll()
	w.AwaitClean()
	w.ExpectRunners(1)
}
