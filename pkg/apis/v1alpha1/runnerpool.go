package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// RunnerPool is a set of identical single-use runners, and the rule that sizes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=slpool,categories=startline
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Queued,type=integer,JSONPath=`.status.queued`
// +kubebuilder:printcolumn:name=Starting,type=integer,JSONPath=`.status.starting`
// +kubebuilder:printcolumn:name=Idle,type=integer,JSONPath=`.status.idle`
// +kubebuilder:printcolumn:name=Busy,type=integer,JSONPath=`.status.busy`
// +kubebuilder:printcolumn:name=Target,type=integer,JSONPath=`.status.target`
// +kubebuilder:printcolumn:name=Max,type=integer,JSONPath=`.spec.maxRunners`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`,priority=1
// +kubebuilder:printcolumn:name=Why,type=string,JSONPath=`.status.targetReason`,priority=1
// +kubebuilder:printcolumn:name=URL,type=string,JSONPath=`.spec.github.url`,priority=1
type RunnerPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   RunnerPoolSpec   `json:"spec"`
	Status RunnerPoolStatus `json:"status,omitzero,omitempty"`
}

// RunnerPoolList is a list of RunnerPools.
//
// +kubebuilder:object:root=true
type RunnerPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RunnerPool `json:"items"`
}

// RunnerPoolSpec says which jobs a pool serves, how it scales and what its pods look like.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.minRunners) || !has(self.maxRunners) || self.minRunners <= self.maxRunners`,message="must not be above maxRunners, which is 100 by default",fieldPath=".minRunners"
// +kubebuilder:validation:XValidation:rule=`!has(self.minTotalRunners) || !has(self.maxRunners) || self.minTotalRunners <= self.maxRunners`,message="must not be above maxRunners, which is 100 by default",fieldPath=".minTotalRunners"
// +kubebuilder:validation:XValidation:rule=`!has(self.template) || !has(self.template.spec) || !has(self.template.spec.containers) || self.template.spec.containers.exists(c, c.name == 'runner') || self.template.spec.containers.all(c, c.name == 'dind' && has(self.containerMode) && self.containerMode == 'dind')`,message="one container must be named runner; '- name: runner' alone gives the default one",fieldPath=".template.spec.containers",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`!has(self.github.scaleSet) || !has(self.priority) || self.priority == 0`,message="cannot hold for a scale set: GitHub chooses among the sets that fit a job",fieldPath=".priority",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`!has(self.github.scaleSet) || !has(self.acceptUnlabeledJobs) || !self.acceptUnlabeledJobs`,message="cannot hold for a scale set: GitHub decides which jobs it gets",fieldPath=".acceptUnlabeledJobs",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`!has(self.github.scaleSet) || !has(self.metrics) || self.metrics.all(m, !has(m.repositoryNames) || size(m.repositoryNames) == 0)`,message="repositoryNames cannot hold for a scale set, which must run every job that GitHub assigns to it; use spec.repositories",fieldPath=".metrics",reason=FieldValueForbidden
// +kubebuilder:validation:XValidation:rule=`!has(self.github.scaleSet) || !has(self.searchRepositories) || size(self.searchRepositories) == 0`,message="cannot hold for a scale set, whose jobs are not searched for: GitHub keeps its messages until they are read",fieldPath=".searchRepositories",reason=FieldValueForbidden
type RunnerPoolSpec struct {
	// GitHub says where the runners register, and with which credentials.
	GitHub GitHubSpec `json:"github"`
	// Labels are the runners' labels. A job fits if the pool has all of the job's labels, in any letter case.
	// Default: the pool's name.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=256
	Labels []string `json:"labels,omitempty"`
	// AcceptUnlabeledJobs lets the pool serve jobs that name only a runner group, which arrive with no labels.
	AcceptUnlabeledJobs bool `json:"acceptUnlabeledJobs,omitempty"`
	// Repositories confines the pool to these repositories, as NAME or OWNER/NAME, through a runner group.
	// Without github.runnerGroup, startline makes that group. Default: all in scope.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=200
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9_.-]+/)?[A-Za-z0-9_.-]+$`
	Repositories []string `json:"repositories,omitempty"`
	// SearchRepositories are the only ones that sweep searches for this pool's lost jobs, as NAME or OWNER/NAME.
	// The pool still serves others. Default: all that it serves; none in an enterprise, which GitHub cannot list.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=200
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9_.-]+/)?[A-Za-z0-9_.-]+$`
	SearchRepositories []string `json:"searchRepositories,omitempty"`
	// Priority ranks pools that fit a job and have room; the highest wins.
	// +kubebuilder:validation:Minimum=-1000000000
	// +kubebuilder:validation:Maximum=1000000000
	Priority int32 `json:"priority,omitempty"`
	// MinRunners is the number of idle runners kept ready on top of demand.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MinRunners int32 `json:"minRunners,omitempty"`
	// MinTotalRunners is a floor on all runners, busy or not.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MinTotalRunners int32 `json:"minTotalRunners,omitempty"`
	// MaxRunners beats every other setting; 0 means no runners.
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	MaxRunners *int32 `json:"maxRunners,omitempty"`
	// ScaleDownDelay is the least time that a registered runner lives.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) >= duration('0s')`,message="must be a duration such as 0s, 90s or 1h30m"
	ScaleDownDelay *metav1.Duration `json:"scaleDownDelay,omitempty"`
	// StepInterval is the least time between two step or percentage changes.
	// +kubebuilder:default="60s"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) >= duration('0s')`,message="must be a duration such as 0s, 90s or 1h30m"
	StepInterval *metav1.Duration `json:"stepInterval,omitempty"`
	// StartupTimeout is how long a pod may take, once it has a node and a registration, to start its runner.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) > duration('0s')`,message="must be a duration above zero, such as 90s or 1h30m"
	StartupTimeout *metav1.Duration `json:"startupTimeout,omitempty"`
	// SchedulingTimeout is how long a pod may be unschedulable, from the scheduler's first refusal, before its
	// job moves to another pool that fits. The pod itself keeps waiting. Under 15s counts as 15s. Default: 5m.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:XValidation:rule=`self.matches('^(0|([0-9]+([.][0-9]+)?(h|m|s|ms|us|µs|ns))+)$') && duration(self) >= duration('0s')`,message="must be a duration such as 0s, 90s or 1h30m"
	SchedulingTimeout *metav1.Duration `json:"schedulingTimeout,omitempty"`
	// Metrics say when and by how much to scale; the largest wish wins. Default: queue depth.
	// +kubebuilder:validation:MaxItems=8
	Metrics []Metric `json:"metrics,omitempty"`
	// Schedules override the three limits during named windows; the first match wins.
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule=`self.all(a, self.exists_one(b, a.name == b.name))`,message="each schedule needs a name of its own"
	Schedules []Schedule `json:"schedules,omitempty"`
	// Paused lets running jobs finish, removes idle runners and creates none.
	Paused bool `json:"paused,omitempty"`
	// AllowEviction lets kubectl drain and node upgrades evict the pool's pods, which fails their jobs.
	// By default a PodDisruptionBudget makes them wait.
	AllowEviction bool `json:"allowEviction,omitempty"`
	// MaxReruns is how often a job is run again after the cluster has killed its runner: by eviction, or
	// with a lost node. It needs the permission Actions: write.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10
	MaxReruns int32 `json:"maxReruns,omitempty"`
	// KeepFailedPods keeps the pods of failed runners for a while, for kubectl logs and describe.
	KeepFailedPods *KeepFailedPods `json:"keepFailedPods,omitempty"`
	// ContainerMode lets jobs run containers: dind or kubernetes.
	ContainerMode ContainerMode `json:"containerMode,omitempty"`
	// WorkVolumeClaim gives each runner a volume of its own as its work folder.
	// In kubernetes mode, job pods share it; without it, files are copied to them.
	WorkVolumeClaim *corev1.PersistentVolumeClaimSpec `json:"workVolumeClaim,omitempty"`
	// Proxy is the HTTP proxy of the runners. Default: the one that the services use.
	Proxy *Proxy `json:"proxy,omitempty"`
	// CABundle names PEM certificates, in a ConfigMap of the pool's namespace, that the runners trust.
	CABundle *ConfigMapKey `json:"caBundle,omitempty"`
	// Template is merged into the runner pod. The runner is the container named runner.
	// Default: GitHub's runner image.
	Template *PodTemplate `json:"template,omitempty"`
}

// GitHubSpec says where runners register.
//
// +kubebuilder:validation:XValidation:rule=`has(self.scaleSet) == has(oldSelf.scaleSet) && (!has(self.scaleSet) || self.scaleSet == oldSelf.scaleSet)`,message="is immutable: create another pool instead",fieldPath=".scaleSet"
type GitHubSpec struct {
	// URL is an organisation, a repository, or enterprises/NAME. It cannot be changed.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.contains('@') || self.matches('^(https://([A-Za-z0-9_.-]+|[[][0-9A-Fa-f]*:[0-9A-Fa-f:]+])|http://(localhost|127([.](25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}|[[]::1]))(:[0-9]{1,5})?(/[.]*[A-Za-z0-9_-][A-Za-z0-9_.-]*){1,2}/?$')`,message="must be https://HOST/ORGANISATION, https://HOST/OWNER/REPOSITORY or https://HOST/enterprises/NAME; plain http is for loopback only"
	// +kubebuilder:validation:XValidation:rule=`!self.contains('@')`,message="must be an https URL with no user or password",reason=FieldValueForbidden
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is immutable: create another pool instead"
	URL string `json:"url"`
	// Credentials name Secrets in the system namespace. Several share the load.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Credentials []string `json:"credentials"`
	// RunnerGroup is the name of a runner group. Default: one that startline makes if repositories is set,
	// and else the group with id 1.
	// +kubebuilder:validation:MaxLength=256
	RunnerGroup string `json:"runnerGroup,omitempty"`
	// ScaleSet, even if empty, makes the pool a runner scale set, which needs no webhook. It cannot be added, removed or changed.
	ScaleSet *ScaleSet `json:"scaleSet,omitempty"`
}

// ContainerMode is a way for jobs to run containers.
//
// +kubebuilder:validation:Enum=dind;kubernetes
type ContainerMode string

// The container modes.
const (
	ContainerModeDind       ContainerMode = "dind"
	ContainerModeKubernetes ContainerMode = "kubernetes"
)

// Proxy is an HTTP proxy for runner pods. An empty one means none.
type Proxy struct {
	// HTTP is the proxy's URL for plain requests.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches('^https?://[^/ ]+/?$') && !self.contains('@')`,message="must be http://HOST:PORT or https://HOST:PORT; a URL with a user or password belongs in the Secret that secretName names",reason=FieldValueForbidden
	HTTP string `json:"http,omitempty"`
	// HTTPS is the proxy's URL for TLS requests.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self.matches('^https?://[^/ ]+/?$') && !self.contains('@')`,message="must be http://HOST:PORT or https://HOST:PORT; a URL with a user or password belongs in the Secret that secretName names",reason=FieldValueForbidden
	HTTPS string `json:"https,omitempty"`
	// NoProxy lists host names and domains, each with an optional port, that are reached directly.
	// The runner itself ignores addresses and ranges.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	NoProxy []string `json:"noProxy,omitempty"`
	// SecretName names a Secret in the pool's namespace with the keys http_proxy and https_proxy,
	// for URLs that hold a password.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	SecretName string `json:"secretName,omitempty"`
}

// ConfigMapKey names one entry of a ConfigMap.
type ConfigMapKey struct {
	// Name is the ConfigMap's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Name string `json:"name"`
	// Key is the entry's key.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_.-]+$`
	Key string `json:"key"`
}
