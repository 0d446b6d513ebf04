package manifests_test

import (
	"regexp"
	"strings"
	"testing"
)

const arcInKubernetesMode = `
githubConfigUrl: https://github.com/acme
githubConfigSecret: arc-github
containerMode: {type: kubernetes-novolume}
`

// It follows the two guides: an install from manifests moves to Helm, takes a pool from ARC, and changes its variant.
func TestHelmTakesOverAnInstallAndServesImportedPools(t *testing.T) {
	t.Parallel()
	k := startKnativeCluster(t)
	kubectl := func(stdin []byte, arguments string) {
		t.Helper()
		if output, err := k.kubectl(stdin, strings.Fields(arguments)...); err != nil {
			t.Fatalf("kubectl %s: %v: %s", arguments, err, output)
		}
	}
	upgrade := func(flags string) {
		t.Helper()
		if _, stderr, err := helm(t, k.env, "", "upgrade --install startline "+chart+" --namespace startline "+flags); err != nil {
			t.Fatalf("helm upgrade %s: %v: %s", flags, err, stderr)
		}
	}
	install, _, err := run(t, "manifests --variant standalone --image "+chartImage)
	must(t, err)
	kubectl(install, "apply -f -")
	// Without the flag Helm 4 would leave each field with kubectl too, and refuse to change it later.
	takeOver := "--take-ownership"
	if version, _, _ := helm(t, nil, "", "version --short"); !strings.HasPrefix(string(version), "v3") {
		takeOver += " --server-side=false"
	}
	upgrade(takeOver + " --set image=" + chartImage)

	pools, notes, err := runWith(t, strings.NewReader(arcInKubernetesMode), "import --name linux --arc-namespace arc -n builds")
	advice := regexp.MustCompile(`startline manifests -n (\S+) --hooks-namespace (\S+)`).FindStringSubmatch(notes)
	if err != nil || advice == nil || !strings.Contains(notes, "hooksNamespaces") || !strings.Contains(notes, "runnerNamespaces") {
		t.Fatalf("import: %v, and its notes must name the namespaces and the chart's values:\n%s", err, notes)
	}
	upgrade("--reuse-values --set image=example.com/ci/startline:v2 --set runnerNamespaces={" + advice[1] + "} --set hooksNamespaces={" + advice[2] + "}")
	kubectl(pools, "apply -f -")
	kubectl(nil, "get --namespace builds serviceaccount/startline-hooks networkpolicy/startline-api-server runnerpool/linux")

	upgrade("--reuse-values --set variant=knative")
	k.requireRoutes("MTChannelBasedBroker", "")
	upgrade("--reuse-values --set variant=kafka")
	k.requireRoutes("Kafka", "-kafka")
	kubectl(nil, "get --namespace builds runnerpool/linux")
}
