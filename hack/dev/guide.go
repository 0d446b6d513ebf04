package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/world"
)

const sampleEvent = "eventing/samples/job-queued.json"

var guide = template.Must(template.New("guide").Parse(`
startline is running, with two pools: linux gets its jobs by webhook, and
linux-set is a scale set. Each has the labels self-hosted and its name.
GitHub, the Broker and the nodes are simulated. Ctrl-C stops everything.

In another terminal, at the repository's root:

  export KUBECONFIG=$PWD/{{.Dir}}/kubeconfig PATH=$PWD/{{.Dir}}/bin:$PATH
  kubectl get pods --watch
  startline status
  curl {{.Metrics}}
  tail -f {{.Dir}}/logs/*.log

Queue jobs at GitHub, which announces them and runs them:

  curl -X POST '{{.GitHub}}/queue?jobs=3&duration=30s&labels=linux'
  curl -X POST '{{.GitHub}}/queue?jobs=3&duration=30s&labels=linux-set'

Or announce a job yourself. GitHub does not know it, so its runner stays idle
until a sweep finds that out. As a CloudEvent, to the Broker:

  curl -i {{.Broker}} \
    -H 'Content-Type: application/cloudevents+json' \
    --data-binary @{{.Event}}

As a webhook, to source, signed with the secret {{.Secret}}:

  SUM={{.Signature}}
  curl -i {{.Source}} -H 'Content-Type: application/json' \
    -H 'X-GitHub-Event: workflow_job' -H 'X-GitHub-Delivery: 1' \
    -H "X-Hub-Signature-256: sha256=$SUM" \
    --data-binary @{{.Dir}}/webhook.json
`))

// printGuide writes the files that the guide names under .cache, and prints it.
func printGuide(install *world.Install) (removeFiles func(), err error) {
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		return nil, err
	}
	dir, event := ".cache/dev", sampleEvent
	if host := strings.TrimPrefix(install.GitHubURL, "http://"); host != githubAddress {
		dir += "-" + strings.TrimPrefix(host, "127.0.0.1:")
		event = dir + "/event.json"
	}
	webhook, err := writeFiles(install, root, filepath.Join(root, dir))
	if err != nil {
		return nil, err
	}
	signature := install.WebhookRequest("workflow_job", webhook).Header.Get("X-Hub-Signature-256")
	return func() { _ = os.RemoveAll(filepath.Join(root, dir)) }, guide.Execute(os.Stdout, map[string]string{
		"Dir": dir, "Event": event, "Secret": install.WebhookSecret, "Signature": strings.TrimPrefix(signature, "sha256="),
		"GitHub": install.GitHubURL, "Broker": install.Broker.URL(), "Source": install.WebhookURL,
		"Metrics": install.Services.Replicas(world.Exporter)[0].MetricsURL,
	})
}

func writeFiles(install *world.Install, root, dir string) (webhook []byte, err error) {
	sample, err := os.ReadFile(filepath.Join(root, sampleEvent))
	if err != nil {
		return nil, err
	}
	sample = bytes.ReplaceAll(sample, []byte("http://"+githubAddress), []byte(install.GitHubURL))
	var event struct{ Data json.RawMessage }
	if err := json.Unmarshal(sample, &event); err != nil {
		return nil, err
	}
	// Another job than the sample's, so that each curl line starts a runner.
	webhook = bytes.ReplaceAll(event.Data, []byte("1001"), []byte("1002"))
	assets, assetsErr := controlplane.Assets()
	binary, buildErr := world.Build()
	return webhook, errors.Join(assetsErr, buildErr,
		os.RemoveAll(dir),
		os.MkdirAll(filepath.Join(dir, "bin"), 0o700),
		os.WriteFile(filepath.Join(dir, "event.json"), sample, 0o600),
		os.WriteFile(filepath.Join(dir, "webhook.json"), webhook, 0o600),
		os.Symlink(install.Kubeconfig, filepath.Join(dir, "kubeconfig")),
		os.Symlink(filepath.Dir(install.Services.LogFile(world.Score)), filepath.Join(dir, "logs")),
		os.Symlink(filepath.Join(assets, "kubectl"), filepath.Join(dir, "bin", "kubectl")),
		os.Symlink(binary, filepath.Join(dir, "bin", "kubectl-startline")),
		os.Symlink(binary, filepath.Join(dir, "bin", "startline")))
}
