package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/controlplane"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/world"
)

// doctor waits until each wanted finding is reported, and no other failure. Each is written as
// "RESULT CHECK SUBJECT: words of the message or the fix".
func (u cliUser) doctor(wanted ...string) {
	u.t.Helper()
	u.Await(func() error {
		var report struct {
			Healthy  bool
			Findings []struct{ Result, Check, Subject, Message, Fix string }
		}
		code, err := u.decode(&report, "doctor", "--webhook-url="+u.WebhookURL)
		if err != nil {
			return err
		}
		missing, failed := slices.Clone(wanted), false
		for _, f := range report.Findings {
			before := len(missing)
			missing = slices.DeleteFunc(missing, func(want string) bool {
				head, words, _ := strings.Cut(want, ": ")
				return head == strings.TrimSpace(f.Result+" "+f.Check+" "+f.Subject) && strings.Contains(f.Message+" "+f.Fix, words)
			})
			failed = failed || f.Result == "fail"
			if f.Result == "fail" && len(missing) == before || (f.Result == "fail" || f.Result == "warn") && f.Fix == "" {
				return fmt.Errorf("unexpected, or with no fix: %+v", f)
			}
		}
		if len(missing) > 0 || report.Healthy == failed || failed != (code == 1) {
			return fmt.Errorf("missing %q, with exit code %d, in %+v", missing, code, report)
		}
		return nil
	})
}

func TestDoctorChecksCredentialsGroupsAndPods(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{GitHub: simgithub.Options{Limits: simgithub.Limits{PerHour: 5000}}})
	u.CreatePool("linux")
	u.Sweep()
	u.doctor("ok crds: ", "ok rbac: ", "skip services: elsewhere", "ok sweep: ", "ok credential github: orgs/acme", "ok quota github: of 5000",
		"ok webhook orgs/acme: ", "ok group linux: all but public", "ok pool linux: ", "ok pod linux: ")
	if registered, pods := u.GitHub.Registrations(), len(u.Pods()); registered+pods > 0 {
		t.Errorf("doctor made %d registrations and %d pods", registered, pods)
	}
	u.tenant().doctor("skip crds: ", "skip rbac: ", "skip services: ", "skip credential github: ", "ok pool linux: ", "skip pod linux: ")

	u.GitHub.RevokeToken(u.poolWithToken("revoked"))
	u.GitHub.ExhaustQuota(u.poolWithToken("spent"), time.Hour)
	u.poolWithToken("no-runners", simgithub.WithPermissions(simgithub.ReadActions))
	u.poolWithToken("no-actions", simgithub.WithPermissions(simgithub.ManageRunners))
	readOnly := u.poolWithToken("read-only")
	u.GitHub.Intercept(func(r simgithub.Request) simgithub.Outcome {
		if r.Credential == readOnly && r.IsRegistration() {
			return simgithub.Outcome{Status: 403, Message: "Resource not accessible by personal access token"}
		}
		return simgithub.Outcome{}
	})
	u.GitHub.AddRunnerGroup(simgithub.RunnerGroup{Name: "release", Selected: []string{"api"}})
	u.CreatePool("keyless", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.Credentials = []string{"absent"} })
	u.CreatePool("groupless", func(p *v1alpha1.RunnerPool) { p.Spec.GitHub.RunnerGroup = "relaese" })
	u.CreatePool("shut-out", func(p *v1alpha1.RunnerPool) {
		p.Spec.GitHub.RunnerGroup, p.Spec.Repositories = "release", []string{"API", "web"}
	})
	u.CreatePool("refused", world.Image("example.com/runner:1"), func(p *v1alpha1.RunnerPool) { p.Spec.Template.Spec.ServiceAccountName = "nobody" })
	u.CreatePool("paused", func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
	u.doctor(
		"fail credential revoked: replace github_token",
		"fail credential no-runners: Self-hosted runners: write",
		"fail credential read-only: Self-hosted runners: write",
		"fail credential no-actions: Actions: read",
		"fail credential absent: does not exist", "fail pool keyless: CredentialMissing",
		"fail quota spent: rate limit holds it until",
		`fail group groupless: no runner group "relaese"`, "fail pool groupless: RunnerGroupNotFound",
		"fail group shut-out: does not admit web,",
		`fail pod refused: "nobody" not found`,
		"warn pool paused: startline resume",
	)
	u.expect(u.run("doctor"), 1, "fail credential revoked: GitHub rejects", "Fix: The token is wrong", "11 failed")
}

func TestDoctorChecksTheWebhookQuotaAndSweep(t *testing.T) {
	t.Parallel()
	u := newCLIUser(t, world.Options{})
	u.CreatePool("linux")
	deliver := func(hook simgithub.Hook) {
		before := len(u.GitHub.Deliveries())
		u.GitHub.SetWebhook(hook)
		u.GitHub.Queue(simgithub.JobSpec{Skipped: true})
		u.Eventually("a delivery", func() bool { return len(u.GitHub.Deliveries()) > before })
	}
	deliver(simgithub.Hook{URL: u.WebhookURL, Secret: "another"})
	u.doctor("fail webhook orgs/acme: The two secrets differ")
	deliver(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret})
	u.doctor("warn webhook orgs/acme: lost 1 of the latest 2 events")
	u.GitHub.FilterDeliveries(func(simgithub.Delivery) simgithub.Fate { return simgithub.Fate{Fail: true, FailStatus: -1} })
	deliver(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret})
	u.doctor("fail webhook orgs/acme: GitHub can reach")
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL})
	u.doctor("fail webhook orgs/acme: has no secret")
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret, Inactive: true})
	u.doctor("fail webhook orgs/acme: switched off")
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret, Events: []string{"push"}})
	u.GitHub.SetLimits(simgithub.Limits{PerHour: 300})
	for u.GitHub.QuotaUsed(u.Token) < 270 {
		request, err := http.NewRequest(http.MethodGet, u.GitHubURL+"/api/v3/orgs/acme", nil)
		u.Must(err)
		request.Header.Set("Authorization", "Bearer "+u.Token)
		if reply := u.Do(request); reply.Status != http.StatusOK {
			t.Fatalf("spending quota: %+v", reply)
		}
	}
	u.doctor("warn webhook orgs/acme: No webhook for Workflow jobs", "warn quota github: Only")

	app := u.GitHub.AddApp(simgithub.App{})
	u.SetCredential(world.DefaultCredential, map[string]string{
		"github_app_id": fmt.Sprint(app.ID), "github_app_installation_id": fmt.Sprint(app.InstallationID), "github_app_private_key": string(app.PrivateKey),
	})
	u.GitHub.SetLimits(simgithub.Limits{})
	u.GitHub.FilterDeliveries(nil)
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret, App: app.ID})
	u.doctor("ok credential github: reads jobs", "ok webhook the App: ")
	u.expect(u.run("doctor"), 0, "skip webhook the App:", "--webhook-url")
	u.expect(u.run("doctor", "--webhook-url", "startline"), 2, "must be a URL")

	// The App's hook is ARC's, and startline's is the organisation's.
	arc := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(arc.Close)
	u.GitHub.SetWebhook(simgithub.Hook{URL: arc.URL, Secret: "ARC's", App: app.ID})
	u.doctor("warn webhook orgs/acme: those found go to " + arc.Listener.Addr().String())
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL})
	u.doctor("fail webhook orgs/acme: has no secret")
	u.GitHub.SetWebhook(simgithub.Hook{URL: u.WebhookURL, Secret: u.WebhookSecret, App: app.ID})

	// The job's record shows that time has passed, with no sweep.
	u.Advance(10 * time.Minute)
	u.QueueJobs("linux", 1, 0)
	u.AwaitRunners(v1alpha1.RunnerBusy, 1)
	u.fillQuota(u.Namespace)
	u.CreatePool("rationed")
	u.doctor("fail sweep: never run", "fail services: No service is deployed", "warn pod linux: exceeded quota", "fail pod rationed: exceeded quota")
}

// knativeKinds are served with no schema, and with no controller: the test writes their statuses.
var knativeKinds = map[string][]string{"serving": {"Service"}, "eventing": {"Broker", "Trigger"}, "sources": {"ApiServerSource", "PingSource"}}

func (u cliUser) serveKnativeKinds() {
	var crds strings.Builder
	for group, kinds := range knativeKinds {
		for _, kind := range kinds {
			fmt.Fprintf(&crds, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s.knative.dev}
spec:
  group: %[2]s.knative.dev
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[3]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`, strings.ToLower(kind), group, kind)
		}
	}
	u.Must(u.ControlPlane.Apply(u.t.Context(), []byte(crds.String())))
}

// shippedObjects gives what `startline manifests` prints, by KIND/NAME.
func (u cliUser) shippedObjects(variant string) map[string]*unstructured.Unstructured {
	objects, err := controlplane.Decode([]byte(u.run("manifests", "--variant", variant, "--image", "example.com/startline:1").stdout))
	u.Must(err)
	named := map[string]*unstructured.Unstructured{}
	for _, object := range objects {
		named[object.GetKind()+"/"+object.GetName()] = object
	}
	return named
}

func (u cliUser) mergeInto(object client.Object, patch string) {
	u.t.Helper()
	u.Must(u.Kube.Patch(u.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

// It has a control plane of its own, since it breaks the CRDs.
func TestDoctorChecksEveryShapeOfInstall(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	u := newCLIUser(t, world.Options{
		ControlPlane: world.PrivateControlPlane(t, controlplane.Options{}), DefaultNamespaces: true, Topology: world.StandaloneOnly, MonitorOff: true,
	})
	u.doctor("fail services: No service is deployed", "warn pool: There is no pool")

	deployment := &appsv1.Deployment{}
	u.Must(u.ControlPlane.ApplyObjects(ctx, u.shippedObjects("standalone")["Deployment/startline"]))
	u.doctor("fail services startline: not available")
	u.Must(u.Kube.Get(ctx, client.ObjectKey{Namespace: u.SystemNamespace, Name: "startline"}, deployment))
	deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue}}
	u.Must(u.Kube.Status().Update(ctx, deployment))
	u.doctor("ok services: needs no Knative", "ok rbac: ")
	u.serveKnativeKinds()

	// Without -n all namespaces are read, or the default one by those who may not.
	shipped := u.shippedObjects("knative")
	u.namespace = ""
	u.CreatePool("linux")
	u.Must(u.Kube.Create(ctx, u.NewPool("astray", func(p *v1alpha1.RunnerPool) { p.Namespace = "default" })))
	u.Must(u.ControlPlane.CreateNamespace(ctx, "default"))
	u.doctor("fail pool default/astray: do not serve its namespace", "ok pool startline-runners/linux: ")
	u.expect(u.tenant().run("status"), 0, "P95 linux", "only startline-runners is read")
	u.namespace = u.Namespace

	u.Must(u.Kube.Delete(ctx, deployment))
	var knative []*unstructured.Unstructured
	for _, object := range shipped {
		if strings.Contains(object.GetAPIVersion(), "knative.dev") {
			object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True"}}}
			knative = append(knative, object)
		}
	}
	u.Must(u.ControlPlane.ApplyObjects(ctx, knative...))
	u.mergeInto(shipped["Broker/startline"].DeepCopy(), `{"status": {"address": {"url": "http://broker-ingress.knative-eventing.svc.cluster.local/startline/startline"}}}`)
	u.doctor("ok services: score", "ok broker: ", "ok triggers: All ", "ok sources: ", "ok rbac: ")

	// After a change to Kafka, the Broker of before and its Triggers are still there.
	var kafka []*unstructured.Unstructured
	for _, object := range u.shippedObjects("kafka") {
		if strings.Contains(object.GetAPIVersion(), "knative.dev") {
			object.Object["status"] = shipped["Broker/startline"].Object["status"]
			kafka = append(kafka, object)
		}
	}
	u.Must(u.ControlPlane.ApplyObjects(ctx, kafka...))
	u.doctor("ok services: score", "ok broker: ", "ok triggers: All ", "ok sources: ")
	u.Must(u.ControlPlane.ApplyObjects(ctx, knative...))

	older := shipped["Trigger/reap"].DeepCopy()
	older.SetName("runner-retired")
	u.Must(u.ControlPlane.ApplyObjects(ctx, older))
	u.doctor("warn triggers: Several Triggers send dev.startline.runner.retired")
	u.Must(u.Kube.Delete(ctx, older))

	const unready = `{"status": {"conditions": [{"type": "Ready", "status": "False", "message": "out of order"}]}}`
	for name, patch := range map[string]string{
		"Service/score":              unready,
		"Trigger/score":              unready,
		"Service/reap":               `{"metadata": {"labels": {"networking.knative.dev/visibility": null}}}`,
		"Service/sweep":              `{"spec": {"template": {"spec": {"containers": [{"name": "startline", "env": [{"name": "K_SINK", "value": "http://typo"}]}]}}}}`,
		"Service/source":             `{"status": {"url": "http://source.startline.svc.cluster.local"}}`,
		"Broker/startline":           `{"metadata": {"annotations": null}}`,
		"Trigger/sweep":              `{"spec": {"subscriber": {"ref": {"name": "reap"}}}}`,
		"ApiServerSource/runners":    `{"spec": {"mode": "Reference", "namespaceSelector": {"matchLabels": {"team": "a"}}}}`,
		"ClusterRole/startline-reap": `{"rules": []}`,
	} {
		u.mergeInto(shipped[name].DeepCopy(), patch)
	}
	for _, name := range []string{"Service/provision", "PingSource/sweep", "ServiceAccount/startline-watcher"} {
		u.Must(u.Kube.Delete(ctx, shipped[name]))
	}
	u.doctor(
		"fail services score: out of order", "fail services reap: not private", "fail services sweep: K_SINK",
		"fail services provision: does not exist", "warn services source: config-domain",
		"fail broker startline: async-handler",
		"fail triggers score: out of order", "fail triggers: dev.knative.sources.ping to sweep",
		"fail sources runners: its mode", "fail sources runners: does not watch startline-runners", "fail sources sweep: does not exist",
		"fail rbac startline-reap: may not get runnerpools", "fail rbac startline-watcher: does not exist",
	)
	u.expect(u.run("doctor"), 1, "12 failed")

	// As one function, with Triggers that `kn func` has named, and with damaged CRDs.
	restored := []*unstructured.Unstructured{shipped["ServiceAccount/startline-watcher"], shipped["Service/score"], shipped["PingSource/sweep"]}
	shipped["Service/score"].SetName("startline")
	everything := shipped["Trigger/score"]
	everything.SetName("startline-function-trigger-1")
	unstructured.RemoveNestedField(everything.Object, "spec", "filters")
	u.Must(unstructured.SetNestedField(everything.Object, "startline", "spec", "subscriber", "ref", "name"))
	restored = append(restored, everything)
	u.Must(u.ControlPlane.ApplyObjects(ctx, restored...))
	u.Must(u.Kube.Delete(ctx, shipped["Broker/startline"]))
	u.Must(u.Kube.Delete(ctx, shipped["ApiServerSource/runners"]))
	u.Must(u.Kube.Patch(ctx, shipped["CustomResourceDefinition/runnerpools.startline.dev"].DeepCopy(), client.RawPatch(types.JSONPatchType,
		[]byte(`[{"op": "remove", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/paused"}]`))))
	jobs := shipped["CustomResourceDefinition/workflowjobs.startline.dev"]
	u.Must(u.Kube.Delete(ctx, jobs, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	u.doctor(
		"ok triggers: ", "ok rbac: ", "fail broker startline: does not exist", "fail sources runners: does not exist",
		"fail crds runnerpools.startline.dev: drops spec.paused", "fail crds workflowjobs.startline.dev: not installed", "fail pool: cannot be read",
	)
	// The checks at the end of every test read the jobs.
	u.Must(u.ControlPlane.ApplyObjects(ctx, jobs))
}
