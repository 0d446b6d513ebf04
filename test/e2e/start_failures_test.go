package e2e_test

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/test/simgithub"
	"startline.dev/startline/test/simnodes"
	"startline.dev/startline/test/world"
)

var (
	podKind    = corev1.SchemeGroupVersion.WithKind("Pod")
	secretKind = corev1.SchemeGroupVersion.WithKind("Secret")
	anchorKind = corev1.SchemeGroupVersion.WithKind("ConfigMap")
	runnerKind = v1alpha1.GroupVersion.WithKind("EphemeralRunner")
)

func creationOf(kind schema.GroupVersionKind) admissionv1.RuleWithOperations {
	return admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{"*"}, Resources: []string{strings.ToLower(kind.Kind) + "s"}},
	}
}

func (s *scene) ownNamespace() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.Namespace}}
}

// admit applies an admission setting, waits until it refuses the kind, and gives what takes it away again.
func (s *scene) admit(kind schema.GroupVersionKind, says string, settings ...client.Object) (heal func()) {
	for _, setting := range settings {
		setting.SetName(s.Namespace)
		s.Must(s.Kube.Create(s.t.Context(), setting))
	}
	refused := func() bool {
		probe := &unstructured.Unstructured{}
		if kind == podKind {
			probe.Object = map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"name": "a", "image": "a"}}}}
		}
		probe.SetGroupVersionKind(kind)
		probe.SetNamespace(s.Namespace)
		probe.SetName("probe")
		err := s.Kube.Create(s.t.Context(), probe, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), says)
	}
	s.Eventually("admission to refuse", refused)
	return func() {
		s.Must(s.Kube.Delete(s.t.Context(), settings[0]))
		s.Eventually("admission to accept", func() bool { return !refused() })
	}
}

func policyDenies(kind schema.GroupVersionKind) func(*scene) func() {
	return func(s *scene) func() {
		return s.admit(kind, "cost-center",
			&admissionv1.ValidatingAdmissionPolicyBinding{Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: s.Namespace, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			}},
			&admissionv1.ValidatingAdmissionPolicy{Spec: admissionv1.ValidatingAdmissionPolicySpec{
				MatchConstraints: &admissionv1.MatchResources{
					NamespaceSelector: s.ownNamespace(), ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: creationOf(kind)}},
				},
				Validations: []admissionv1.Validation{{Expression: "false", Message: "it needs a cost-center"}},
			}})
	}
}

// webhookIsDown registers a loopback server whose certificate the API server does not trust.
func webhookIsDown(kind schema.GroupVersionKind) func(*scene) func() {
	return func(s *scene) func() {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		s.t.Cleanup(server.Close)
		return s.admit(kind, "policy.example.test", &admissionv1.ValidatingWebhookConfiguration{Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "policy.example.test", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{URL: &server.URL}, NamespaceSelector: s.ownNamespace(),
			Rules: []admissionv1.RuleWithOperations{creationOf(kind)},
		}}})
	}
}

func (s *scene) expectWhy(job int64, says string) {
	s.t.Helper()
	var answer struct{ Jobs []whyReport }
	_, err := cliUser{s.t, s.World, s.Kubeconfig, s.Namespace}.decode(&answer, "why", s.GitHub.Job(job).URL)
	if s.Must(err); len(answer.Jobs) != 1 || !strings.Contains(answer.Jobs[0].Message, says) || answer.Jobs[0].Fix == "" {
		s.t.Errorf("why gave %+v, want a fix and a message with %q", answer.Jobs, says)
	}
}

func nodesDo(behavior simnodes.Behavior) func(*scene) func() {
	return func(s *scene) func() {
		badImageDoes(behavior)(s)
		return s.healNodes
	}
}

func TestAnyLastingFailureShowsWithinAMinuteAndSpillsOver(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		pool world.PoolChange
		// cause gives what ends it.
		cause        func(*scene) (heal func())
		reason, says string
	}{
		"the kubelet rejects each pod": {nil, nodesDo(simnodes.Behavior{Rejected: "SysctlForbidden"}), "PodRejected", "SysctlForbidden"},
		"a reason that nobody listed":  {nil, nodesDo(simnodes.Behavior{CreateError: "PreCreateHookError"}), "ContainerConfigInvalid", "PreCreateHookError"},
		"GitHub cannot be reached": {nil, func(s *scene) func() {
			badImageDoes(simnodes.Behavior{Runner: simgithub.RunnerProcess{NeverOnline: true}})(s)
			return nil
		}, "NeverOnline", "online"},
		"GitHub cannot be reached, nor the log read": {nil, func(s *scene) func() {
			s.Nodes.SetLogFault(simnodes.LogsUnreachable)
			badImageDoes(simnodes.Behavior{Runner: simgithub.RunnerProcess{NeverOnline: true}})(s)
			return nil
		}, "NeverOnline", "online"},
		"dind keeps crashing": {
			func(p *v1alpha1.RunnerPool) { p.Spec.ContainerMode = v1alpha1.ContainerModeDind },
			nodesDo(simnodes.Behavior{FailingInit: "dind"}), "ContainerCrashing", "dind is in CrashLoopBackOff",
		},
		"runAsNonRoot meets a named user": {func(p *v1alpha1.RunnerPool) {
			p.Spec.Template.Spec.Containers[0].Image = "example.test/actions/actions-runner:2"
			p.Spec.Template.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true)}
		}, nil, "ContainerConfigInvalid", "non-numeric user"},
		"a volume is missing": {func(p *v1alpha1.RunnerPool) {
			p.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "keys", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "keys"}}}}
		}, nil, "PodSetupFailed", "FailedMount"},
		"the pods' webhook is down": {nil, webhookIsDown(podKind), "PodCreationFailed", "policy.example.test"},
		"GitHub fails to register": {nil, func(s *scene) func() {
			var down atomic.Bool
			down.Store(true)
			s.Services.Intercept(world.Provision, func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if down.Load() && strings.HasSuffix(r.URL.Path, "generate-jitconfig") {
					body, _ := io.ReadAll(r.Body)
					if bytes.Contains(body, []byte(`"linux-`)) {
						return nil, errors.New("no route to GitHub")
					}
					r.Body = io.NopCloser(bytes.NewReader(body))
				}
				return next.RoundTrip(r)
			})
			return func() { down.Store(false) }
		}, "RegistrationFailed", "no route to GitHub"},
		"the records' webhook is down": {nil, webhookIsDown(runnerKind), "WriteRefused", "policy.example.test"},
		"the records are refused":      {nil, policyDenies(runnerKind), "WriteRefused", "cost-center"},
		"the anchor is refused":        {nil, policyDenies(anchorKind), "WriteRefused", "cost-center"},
		"the Secrets are refused":      {nil, policyDenies(secretKind), "SecretRefused", "cost-center"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, world.Options{ExtraNamespaces: 1})
			var heal func()
			if c.cause != nil {
				heal = c.cause(s)
			}
			pool := s.NewPool("linux", world.Image("runner:bad"), func(p *v1alpha1.RunnerPool) { p.Spec.Priority = 1 })
			if c.pool != nil {
				c.pool(pool)
			}
			s.Must(s.Kube.Create(t.Context(), pool))
			s.Eventually("the pool to be counted", func() bool { return s.readiness().Reason != "" })
			job := s.queue()
			s.Eventually("the job to be recorded", func() bool { return len(s.Jobs()) == 1 })
			for step := 0; step < 3 && s.readiness().Reason != c.reason; step++ {
				s.Pass(20 * time.Second)
				if step > 0 {
					s.Settle()
				}
			}
			s.expectTrouble(c.reason, c.says)
			s.expectWhy(job, c.says)
			if runners := s.Monitor.Runners(); runners > 6 {
				t.Errorf("one job cost %d runners", runners)
			}

			spare := s.RunnerNamespaces[1] + "/spare"
			s.CreatePool(spare, linuxLabels)
			s.runsWithin(2*time.Minute, job)
			if heal == nil {
				return
			}
			heal()
			s.UpdatePool(spare, func(p *v1alpha1.RunnerPool) { p.Spec.Paused = true })
			s.queue()
			s.within(3*time.Minute, "the pool to run a job", func() bool { return s.CountJobs(simgithub.JobInProgress) == 2 })
			s.awaitReadiness("Ready")
		})
	}
}
