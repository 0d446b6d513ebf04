// Package kube is startline's client for the few resources that it uses. The full clientset would
// register every API group at start-up, which a function that starts cold pays for in time and memory.
package kube

import (
	"fmt"
	"net/http"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Typed clients for one namespace, or for all if it is empty.
type (
	Pools             = gentype.ClientWithList[*v1alpha1.RunnerPool, *v1alpha1.RunnerPoolList]
	Runners           = gentype.ClientWithList[*v1alpha1.EphemeralRunner, *v1alpha1.EphemeralRunnerList]
	Jobs              = gentype.ClientWithList[*v1alpha1.WorkflowJob, *v1alpha1.WorkflowJobList]
	Pods              = gentype.ClientWithList[*corev1.Pod, *corev1.PodList]
	Secrets           = gentype.ClientWithList[*corev1.Secret, *corev1.SecretList]
	ConfigMaps        = gentype.ClientWithList[*corev1.ConfigMap, *corev1.ConfigMapList]
	Events            = gentype.ClientWithList[*corev1.Event, *corev1.EventList]
	Leases            = gentype.ClientWithList[*coordinationv1.Lease, *coordinationv1.LeaseList]
	Nodes             = gentype.ClientWithList[*corev1.Node, *corev1.NodeList]
	DisruptionBudgets = gentype.ClientWithList[*policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudgetList]
	BatchJobs         = gentype.ClientWithList[*batchv1.Job, *batchv1.JobList]
	Quotas            = gentype.ClientWithList[*v1alpha1.RunnerQuota, *v1alpha1.RunnerQuotaList]

	ResourceQuotas = gentype.ClientWithList[*corev1.ResourceQuota, *corev1.ResourceQuotaList]
)

// Client reaches one API server.
type Client struct {
	// Config and HTTP serve requests for resources that have no typed client here.
	Config *rest.Config
	HTTP   *http.Client

	core, coordination, batch, policy, startline rest.Interface
	parameters                                   runtime.ParameterCodec
}

// New makes a client with no client-side throttle: the API server's priority and fairness does that job.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, coordinationv1.AddToScheme, batchv1.AddToScheme, policyv1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.UserAgent = "startline"
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
	}
	c := &Client{Config: config, HTTP: httpClient, parameters: runtime.NewParameterCodec(scheme)}
	codecs := serializer.NewCodecFactory(scheme).WithoutConversion()
	for version, target := range map[schema.GroupVersion]*rest.Interface{
		corev1.SchemeGroupVersion:         &c.core,
		coordinationv1.SchemeGroupVersion: &c.coordination,
		batchv1.SchemeGroupVersion:        &c.batch,
		policyv1.SchemeGroupVersion:       &c.policy,
		v1alpha1.GroupVersion:             &c.startline,
	} {
		group := rest.CopyConfig(config)
		group.GroupVersion, group.NegotiatedSerializer, group.APIPath = &version, codecs, "/apis"
		group.ContentType = runtime.ContentTypeProtobuf
		switch version {
		case corev1.SchemeGroupVersion:
			group.APIPath = "/api"
		case v1alpha1.GroupVersion:
			group.ContentType = runtime.ContentTypeJSON
		}
		if *target, err = rest.RESTClientForConfigAndClient(group, httpClient); err != nil {
			return nil, fmt.Errorf("connecting to Kubernetes: %w", err)
		}
	}
	return c, nil
}

func blank[T any]() *T { return new(T) }

// Pools reaches RunnerPools.
func (c *Client) Pools(namespace string) *Pools {
	return gentype.NewClientWithList("runnerpools", c.startline, c.parameters, namespace, blank[v1alpha1.RunnerPool], blank[v1alpha1.RunnerPoolList])
}

// Runners reaches EphemeralRunners.
func (c *Client) Runners(namespace string) *Runners {
	return gentype.NewClientWithList("ephemeralrunners", c.startline, c.parameters, namespace, blank[v1alpha1.EphemeralRunner], blank[v1alpha1.EphemeralRunnerList])
}

// Jobs reaches WorkflowJobs.
func (c *Client) Jobs(namespace string) *Jobs {
	return gentype.NewClientWithList("workflowjobs", c.startline, c.parameters, namespace, blank[v1alpha1.WorkflowJob], blank[v1alpha1.WorkflowJobList])
}

// Quotas reaches RunnerQuotas.
func (c *Client) Quotas(namespace string) *Quotas {
	return gentype.NewClientWithList("runnerquotas", c.startline, c.parameters, namespace, blank[v1alpha1.RunnerQuota], blank[v1alpha1.RunnerQuotaList])
}

// ResourceQuotas reaches Kubernetes' own quotas.
func (c *Client) ResourceQuotas(namespace string) *ResourceQuotas {
	return gentype.NewClientWithList("resourcequotas", c.core, c.parameters, namespace, blank[corev1.ResourceQuota], blank[corev1.ResourceQuotaList])
}

// Pods reaches pods.
func (c *Client) Pods(namespace string) *Pods {
	return gentype.NewClientWithList("pods", c.core, c.parameters, namespace, blank[corev1.Pod], blank[corev1.PodList])
}

// Secrets reaches Secrets.
func (c *Client) Secrets(namespace string) *Secrets {
	return gentype.NewClientWithList("secrets", c.core, c.parameters, namespace, blank[corev1.Secret], blank[corev1.SecretList])
}

// ConfigMaps reaches ConfigMaps.
func (c *Client) ConfigMaps(namespace string) *ConfigMaps {
	return gentype.NewClientWithList("configmaps", c.core, c.parameters, namespace, blank[corev1.ConfigMap], blank[corev1.ConfigMapList])
}

// Events reaches Kubernetes Events.
func (c *Client) Events(namespace string) *Events {
	return gentype.NewClientWithList("events", c.core, c.parameters, namespace, blank[corev1.Event], blank[corev1.EventList])
}

// Leases reaches Leases.
func (c *Client) Leases(namespace string) *Leases {
	return gentype.NewClientWithList("leases", c.coordination, c.parameters, namespace, blank[coordinationv1.Lease], blank[coordinationv1.LeaseList])
}

// Nodes reaches nodes.
func (c *Client) Nodes() *Nodes {
	return gentype.NewClientWithList("nodes", c.core, c.parameters, "", blank[corev1.Node], blank[corev1.NodeList])
}

// DisruptionBudgets reaches PodDisruptionBudgets.
func (c *Client) DisruptionBudgets(namespace string) *DisruptionBudgets {
	return gentype.NewClientWithList("poddisruptionbudgets", c.policy, c.parameters, namespace, blank[policyv1.PodDisruptionBudget], blank[policyv1.PodDisruptionBudgetList])
}

// BatchJobs reaches Kubernetes Jobs, which the container hooks make.
func (c *Client) BatchJobs(namespace string) *BatchJobs {
	return gentype.NewClientWithList("jobs", c.batch, c.parameters, namespace, blank[batchv1.Job], blank[batchv1.JobList])
}
