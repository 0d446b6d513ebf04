package manifests_test

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// funcFile holds just the fields of func.yaml that are compared with a Service, so a new one fails the tests.
type funcFile struct {
	SpecVersion, Name, Namespace, Runtime, Created, Invoke string

	Run struct {
		Envs []struct{ Name, Value string }
	}
	Deploy struct {
		ServiceAccountName string
		Labels             []struct{ Key, Value string }
		Options            struct {
			Scale     map[string]int
			Resources corev1.ResourceRequirements
		}
		Subscriptions []struct {
			Source  string
			Filters struct{ Type string }
		}
	}
}

func readFunc(t *testing.T, dir string) funcFile {
	t.Helper()
	var file funcFile
	must(t, yaml.UnmarshalStrict(readFile(t, root, dir, "func.yaml"), &file))
	if file.Runtime != "go" || file.Invoke != "http" {
		t.Errorf("%s: runtime %q and invoke %q, want go and http", dir, file.Runtime, file.Invoke)
	}
	return file
}

// deployment is what both a func.yaml and a Service can say.
type deployment struct {
	Name, Account            string
	Env, Labels, Annotations map[string]string
	Resources                corev1.ResourceRequirements
}

func (f funcFile) deployment() deployment {
	d := deployment{f.Name, f.Deploy.ServiceAccountName, map[string]string{}, map[string]string{}, map[string]string{}, f.Deploy.Options.Resources}
	for _, variable := range f.Run.Envs {
		d.Env[variable.Name] = variable.Value
	}
	for _, label := range f.Deploy.Labels {
		d.Labels[label.Key] = label.Value
	}
	annotations := map[string]string{"min": "min-scale", "max": "max-scale", "target": "target"}
	for setting, value := range f.Deploy.Options.Scale {
		d.Annotations["autoscaling.knative.dev/"+annotations[setting]] = strconv.Itoa(value)
	}
	return d
}

func deploymentOf(t *testing.T, s service) deployment {
	t.Helper()
	template := s.Spec.Template
	container := only(t, template.Spec.Containers)
	if len(container.Args) != 2 || container.Args[0] != "serve" {
		t.Fatalf("%s has the arguments %v", s.Metadata.Name, container.Args)
	}
	env := map[string]string{"ROLE": container.Args[1]}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
		if from := variable.ValueFrom; from != nil {
			env[variable.Name] = fmt.Sprintf("{{ secret:%s:%s }}", from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		}
	}
	return deployment{s.Metadata.Name, template.Spec.ServiceAccountName, env, s.Metadata.Labels, template.Metadata.Annotations, container.Resources}
}

func TestFuncFilesSayWhatTheServicesSay(t *testing.T) {
	services := ofKind[service](t, load(t, "config/knative/*.yaml"), kindService)
	if files := glob(t, "functions/*/func.yaml"); len(files) != len(services) {
		t.Errorf("%d Services, but the files %v", len(services), files)
	}
	for _, service := range services {
		name := service.Metadata.Name
		file := readFunc(t, "functions/"+name)
		if diff := cmp.Diff(deploymentOf(t, service), file.deployment()); diff != "" {
			t.Errorf("%s (-Service +func.yaml):\n%s", name, diff)
		}
		if d := file.deployment(); d.Env["ROLE"] != name || d.Account != "startline-"+name || len(file.Deploy.Subscriptions) > 0 {
			t.Errorf("%s must have its own role and account, and no subscription beside the Triggers: %+v", name, file)
		}
	}
}

func TestRootFunctionSubscribesToEverything(t *testing.T) {
	file := readFunc(t, ".")
	// `func subscribe` overwrites the first subscription, and every one costs a Trigger.
	all := file.Deploy.Subscriptions
	if len(all) != 2 || subscribers[all[0].Filters.Type] != "" || all[0].Filters.Type == "" || all[1].Source != toBroker.Ref.Name || all[1].Filters.Type != "" {
		t.Errorf("got %+v, want a spare that matches nothing, and then one with no filter", all)
	}

	got, env := file.deployment(), readFunc(t, "functions/score").deployment().Env
	env["ROLE"] = "all"
	if !maps.Equal(got.Env, env) || got.Account != "startline-all" || got.Labels[visibility] != "cluster-local" || file.Namespace != env["SYSTEM_NAMESPACE"] {
		t.Errorf("got %+v in namespace %q", got, file.Namespace)
	}
}

func TestFuncFilesFitTheirSchema(t *testing.T) {
	needSchemas(t)
	path, err := filepath.Abs(filepath.Join(schemas, "func_yaml-schema.json"))
	must(t, err)
	schema, err := jsonschema.NewCompiler().Compile(path)
	must(t, err)
	validate := func(content []byte) error {
		asJSON, err := yaml.YAMLToJSONStrict(content)
		must(t, err)
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		must(t, err)
		return schema.Validate(document)
	}
	for _, file := range append(glob(t, "functions/*/func.yaml"), glob(t, "func.yaml")...) {
		content := readFile(t, file)
		if err := validate(content); err != nil {
			t.Errorf("%s: %v", file, err)
		}
		if validate(bytes.Replace(content, []byte("scale:"), []byte("scales:"), 1)) == nil {
			t.Errorf("%s: the schema let a typo pass", file)
		}
	}
}

func TestCredentialFilesStayOutOfCommitsAndImages(t *testing.T) {
	for _, list := range []string{".gitignore", ".funcignore"} {
		patterns := strings.Split(string(readFile(t, root, list)), "\n")
		for _, file := range []string{"token.txt", "app.private-key.pem", "tls.key"} {
			if !slices.ContainsFunc(patterns, func(pattern string) bool { matched, _ := filepath.Match(pattern, file); return matched }) {
				t.Errorf("%s lets %s in", list, file)
			}
		}
	}
}
