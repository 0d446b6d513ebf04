package arcimport_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/arcimport"
	"startline.dev/startline/pkg/cli/poolfile"
	"startline.dev/startline/pkg/core/runnerpod"
)

type options = arcimport.Options

func tryConvert(t *testing.T, input string, o options) (arcimport.Result, error) {
	t.Helper()
	var in arcimport.Input
	if err := in.Read("input.yaml", strings.NewReader(input)); err != nil {
		t.Fatal(err)
	}
	o.Namespace, o.SystemNamespace = "runners", "system"
	if o.MaxRunners == 0 {
		o.MaxRunners = 1000
	}
	return arcimport.Convert(&in, o)
}

func convert(t *testing.T, input string, o options) arcimport.Result {
	t.Helper()
	result, err := tryConvert(t, input, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// poolsOf reads the printed pools back.
func poolsOf(t *testing.T, result arcimport.Result) []*v1alpha1.RunnerPool {
	t.Helper()
	pools, err := poolfile.Read("output", strings.NewReader(result.Manifests()))
	if err != nil || !result.Complete() || len(pools) != len(result.Pools) {
		t.Fatalf("got %d pools and %v:\n%s", len(pools), err, result.Manifests())
	}
	return pools
}

func poolOf(t *testing.T, result arcimport.Result) *v1alpha1.RunnerPool {
	t.Helper()
	pools := poolsOf(t, result)
	if len(pools) != 1 {
		t.Fatalf("got %d pools, want one", len(pools))
	}
	return pools[0]
}

func podOf(t *testing.T, pool *v1alpha1.RunnerPool) *corev1.Pod {
	t.Helper()
	pool = pool.DeepCopy()
	pool.UID, pool.Status.Anchor = "12345678", "anchor"
	pod, err := runnerpod.Build(pool, "runner-1", nil)
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

// wantYAML compares a value with one written as YAML.
func wantYAML[T any](t *testing.T, got T, written string) {
	t.Helper()
	var want T
	if err := yaml.UnmarshalStrict([]byte(written), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(v1alpha1.PodTemplate{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// unwrapped joins the lines of a report, or of comments.
func unwrapped(printed string) string {
	return strings.Join(strings.Fields(strings.ReplaceAll(printed, "\n#", "\n")), " ")
}

// wantNotes looks for each text in both the report and the comments, and checks that these suit a terminal.
func wantNotes(t *testing.T, result arcimport.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(unwrapped(result.Report()), text) || !strings.Contains(unwrapped(result.Manifests()), text) {
			t.Errorf("no note has %q:\n%s", text, result.Report())
		}
	}
	for line := range strings.SplitSeq(result.Report(), "\n") {
		isCommand := strings.HasPrefix(line, "      ")
		if utf8.RuneCountInString("# "+line) > 80 && !isCommand && len(strings.Fields(line)) > 1 {
			t.Errorf("as a comment, this is over 80 columns: %s", line)
		}
	}
}

func deployment(settings string) string {
	return `
apiVersion: actions.summerwind.dev/v1alpha1
kind: RunnerDeployment
metadata: {name: build, namespace: arc}
spec: {template: {spec: {` + settings + "}}}\n"
}

func autoscaler(spec string) string {
	return `---
apiVersion: actions.summerwind.dev/v1alpha1
kind: HorizontalRunnerAutoscaler
metadata: {name: scaler, namespace: arc}
spec: {scaleTargetRef: {name: build}, ` + spec + "}\n"
}

func scaleSet(namespace, spec string) string {
	return `---
apiVersion: actions.github.com/v1alpha1
kind: AutoscalingRunnerSet
metadata: {name: linux, namespace: ` + namespace + `}
spec: {githubConfigUrl: "https://github.com/acme", githubConfigSecret: app, ` + spec + "}\n"
}

const values = "githubConfigUrl: https://github.com/acme/\ngithubConfigSecret: app\nrunnerScaleSetName: linux\n"

func TestWhatCannotWorkIsMissing(t *testing.T) {
	scaled := func(spec string) string { return deployment("organization: acme") + autoscaler(spec) }
	for input, want := range map[string]string{
		"":                                      "has no RunnerDeployment",
		"a: [":                                  "cannot be read as YAML",
		"auth: {url: x}":                        "helm template",
		"kind: RunnerSet":                       "apiVersion must be actions.summerwind.dev/v1alpha1",
		"githubConfigSecret: app":               "pass --github-url",
		"minRunners: 1":                         "pass that as --name",
		"maxRunners: 1":                         "pass --credential",
		values + "keyVault: {type: x}":          "pass --credential",
		values + "minRunners: many":             "minRunners: must be a whole number",
		values + "containerMode: {type: vm}":    "containerMode.type: must be dind",
		values + "minRunners: 3\nmaxRunners: 2": "RunnerPool spec.minRunners: must not be above",
		values + "template: {spec: {containers: [{name: main, image: x}]}}":                          "named runner",
		deployment("organization: a") + deployment("organization: b"):                                "a line --- is probably missing",
		deployment("repository: web"):                                                                "must be OWNER/NAME",
		deployment("repository: a/b, organization: a"):                                               "only one of",
		deployment("organization: acme, image: example.com/tools:1"):                                 "--runner-image",
		deployment("organization: acme, nodeSelector: {kubernetes.io/os: windows}"):                  "is for Linux",
		deployment("organization: acme, env: [{name: A, value: 1}]"):                                 "spec.template.spec.env.value: must be a string",
		autoscaler("maxReplicas: 2"):                                                                 "RunnerDeployment build is not in the input",
		scaled("metrics: [{type: CPU}]"):                                                             "spec.metrics[0].type: must be",
		scaled("metrics: [{type: PercentageRunnersBusy, scaleUpFactor: NaN}]"):                       "scaleUpFactor: must be a number",
		scaled("metrics: [{type: PercentageRunnersBusy, scaleUpFactor: '2', scaleUpAdjustment: 1}]"): "remove one",
		scaled("scheduledOverrides: [{startTime: monday}]"):                                          "startTime: must be a time",
	} {
		result := convert(t, input, options{})
		if result.Complete() || strings.Contains(result.Manifests(), "\nkind: RunnerPool") {
			t.Errorf("a pool came of %s", input)
		}
		wantNotes(t, result, want)
	}
}

func TestOneFaultLosesNoOtherPool(t *testing.T) {
	result := convert(t, deployment("")+scaleSet("arc", ""), options{})
	pools, err := poolfile.Read("output", strings.NewReader(result.Manifests()))
	if err != nil || len(pools) != 1 || pools[0].Name != "linux" || result.Complete() {
		t.Errorf("got %v:\n%s", err, result.Manifests())
	}
}

func TestBadOptionsAreErrors(t *testing.T) {
	two := scaleSet("a", "") + scaleSet("b", "")
	for _, o := range []options{{Name: "x"}, {GitHubURL: "https://github.com/acme"}, {GitHubURL: "http://example.com"}, {Credential: "A_b"}, {MaxRunners: -1}, {ARCNamespace: "a b"}} {
		if _, err := tryConvert(t, two, o); err == nil {
			t.Errorf("%+v was accepted", o)
		}
	}
}

func TestUnknownFieldsAreReportedAtEveryDepth(t *testing.T) {
	input := deployment("organization: acme, Labels: [x], tolerations: [{kye: a, operator: Exists}], sidecarContainers: [{name: db, image: db, port: 1}]") +
		autoscaler("max: 1, metrics: [{type: PercentageRunnersBusy, factor: 2, scalingConfig: {step: 1}}], scaleUpTriggers: [{githubEvent: {workflowJob: {x: 1}}}]") +
		"---\n" + values + "foo: false\nproxy: {http: {uri: x}}\ntemplate: {spec: {containers: [{name: runner, resource: {}}]}}\n" +
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}"
	result := convert(t, input, options{})
	poolsOf(t, result)
	for _, path := range []string{
		"spec.template.spec.Labels", "spec.template.spec.tolerations[0].kye", "spec.template.spec.sidecarContainers[0].port",
		"HorizontalRunnerAutoscaler spec.max", "HorizontalRunnerAutoscaler spec.metrics[0].factor", "HorizontalRunnerAutoscaler spec.metrics[0].scalingConfig.step",
		"HorizontalRunnerAutoscaler spec.scaleUpTriggers[0].githubEvent.workflowJob.x", "foo", "proxy.http.uri", "template.spec.containers[0].resource",
	} {
		wantNotes(t, result, "not converted: "+path+": unknown field")
	}
	wantNotes(t, result, "ConfigMap other (input.yaml): not one of ARC's kinds")
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	const secret, start = "ghp_hunter2", "githubConfigUrl: https://github.com/acme\nrunnerScaleSetName: linux\n"
	for _, input := range []string{
		start + "githubConfigSecret: {github_token: " + secret + "}",
		start + "githubConfigSecret: {github_app_id: 1, github_app_private_key: " + secret + ", token: " + secret + "}",
		start + "githubConfigSecret: " + secret,
		start + "githubConfigSecret: [" + secret + "]",
		values + "proxy: {https: {url: 'http://me:" + secret + "@proxy:3128'}}",
		"githubConfigUrl: https://me:" + secret + "@github.com/acme",
		values + "---\n{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {github_token: " + secret + "}}",
	} {
		if result := convert(t, input, options{}); strings.Contains(result.Manifests()+result.Report(), secret) {
			t.Errorf("the secret is in:\n%s", result.Manifests())
		}
	}
}

func TestInputStaysTextInCommentsAndCommands(t *testing.T) {
	result := convert(t, scaleSet(`"a'; b"`, `"x\nkind: Evil\u2028\e[2J": 1`), options{})
	poolOf(t, result)
	wantNotes(t, result, "spec.x kind: Evil [2J: unknown field", `kubectl -n 'a'\''; b' get secret app`)
}

func TestEveryFormOfAFileGivesTheSamePool(t *testing.T) {
	runners, scaler := deployment("organization: acme, labels: [gpu]"), autoscaler("minReplicas: 1, maxReplicas: 4")
	asJSON := func(document string) string {
		content, err := yaml.YAMLToJSON([]byte(document))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	want := poolOf(t, convert(t, runners+scaler, options{}))
	for name, input := range map[string]string{
		"autoscaler first":  scaler + "---\n---\n# nothing\n---" + runners + "---\n",
		"BOM and CRLF":      "\ufeff" + strings.ReplaceAll(runners+scaler, "\n", "\r\n"),
		"a JSON List":       `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON(runners) + "," + asJSON(scaler) + "]}",
		"a repeated key":    strings.Replace(runners, "labels:", "labels: [old], labels:", 1) + scaler,
		"a repeated object": deployment("organization: old") + "---" + runners + scaler,
		"one namespace":     runners + strings.Replace(scaler, ", namespace: arc", "", 1),
		"from a server":     strings.Replace(runners, "metadata: {", "status: {replicas: 3}\nmetadata: {uid: u, resourceVersion: '7', ", 1) + scaler,
	} {
		if diff := cmp.Diff(want, poolOf(t, convert(t, input, options{})), cmp.AllowUnexported(v1alpha1.PodTemplate{})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestARCsOwnSamples(t *testing.T) {
	const dir = "../../../../shared/arc-samples"
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("ARC's samples are not in %s", dir)
	}
	lacking := []string{
		"values.yaml", "values_dind_merge_spec.yaml", "values_k8s_merge_spec.yaml",
		"hra-two-metrics.yaml", "hra-weekly-override.yaml", "runnerdeployment-many-fields.yaml",
	}
	files, err := filepath.Glob(dir + "/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			content, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			bare := convert(t, string(content), options{})
			if bare.Complete() == slices.Contains(lacking, filepath.Base(file)) || strings.Contains(unwrapped(bare.Report()), "unknown field") {
				t.Errorf("without flags, complete is %t:\n%s", bare.Complete(), bare.Report())
			}
			flags := options{Name: "linux", GitHubURL: "http://127.0.0.1:8090/acme", Credential: "github", RunnerImage: runnerpod.DefaultImage}
			podOf(t, poolOf(t, convert(t, string(content), flags)))
		})
	}
}
