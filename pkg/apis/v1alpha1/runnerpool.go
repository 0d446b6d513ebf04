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
type RunnerPoolSpec struct {
	// GitHub says where the runners register, and with which credentials.
	GitHub GitHubSpec `json:"github"`
	// Labels are the runners' labels. A job fits if the pool has all of the job's labels, in any letter case.
	// Default: the pool's name.
	Labels []string `json:"labels,omitempty"`
	// AcceptUnlabeledJobs lets the pool serve jobs that name only a runner group, which arrive with no labels.
	AcceptUnlabeledJobs bool `json:"acceptUnlabeledJobs,omitempty"`
	// Repositories narrows the pool to these repositories, as NAME or OWNER/NAME. Default: all in scope.
	Repositories []string `json:"repositories,omitempty"`
	// Priority ranks pools that fit a job and have room; the highest wins.
	Priority int32 `json:"priority,omitempty"`
	// MinRunners is the number of idle runners kept ready on top of demand.
	MinRunners int32 `json:"minRunners,omitempty"`
	// MinTotalRunners is a floor on all runners, busy or not.
	MinTotalRunners int32 `json:"minTotalRunners,omitempty"`
	// MaxRunners beats every other setting; 0 means no runners.
	// +kubebuilder:default=100
	MaxRunners *int32 `json:"maxRunners,omitempty"`
	// ScaleDownDelay is the least time that a registered runner lives.
	// +kubebuilder:default="60s"
	ScaleDownDelay *metav1.Duration `json:"scaleDownDelay,omitempty"`
	// StepInterval is the least time between two step or percentage changes.
	// +kubebuilder:default="60s"
	StepInterval *metav1.Duration `json:"stepInterval,omitempty"`
	// StartupTimeout is how long a pod may take, once it has a node and a registration, to start its runner.
	// +kubebuilder:default="10m"
	StartupTimeout *metav1.Duration `json:"startupTimeout,omitempty"`
	// Metrics say when and by how much to scale; the largest wish wins. Default: queue depth.
	Metrics []Metric `json:"metrics,omitempty"`
	// Schedules override the three limits during named windows; the first match wins.
	Schedules []Schedule `json:"schedules,omitempty"`
	// Paused lets running jobs finish, removes idle runners and creates none.
	Paused bool `json:"paused,omitempty"`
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
type GitHubSpec struct {
	// URL is an organisation, a repository, or enterprises/NAME. It cannot be changed.
	URL string `json:"url"`
	// Credentials name Secrets in the system namespace. Several share the load.
	Credentials []string `json:"credentials"`
	// RunnerGroup is the name of a runner group. Default: the group with id 1.
	RunnerGroup string `json:"runnerGroup,omitempty"`
}

// ContainerMode is a way for jobs to run containers.
type ContainerMode string

// The container modes.
const (
	ContainerModeDind       ContainerMode = "dind"
	ContainerModeKubernetes ContainerMode = "kubernetes"
)

// Proxy is an HTTP proxy for runner pods. An empty one means none.
type Proxy struct {
	// HTTP is the proxy's URL for plain requests.
	HTTP string `json:"http,omitempty"`
	// HTTPS is the proxy's URL for TLS requests.
	HTTPS string `json:"https,omitempty"`
	// NoProxy lists hosts, domains and ranges that are reached directly.
	NoProxy []string `json:"noProxy,omitempty"`
	// SecretName names a Secret in the pool's namespace with the keys http_proxy and https_proxy,
	// for URLs that hold a password.
	SecretName string `json:"secretName,omitempty"`
}

// ConfigMapKey names one entry of a ConfigMap.
type ConfigMapKey struct {
	// Name is the ConfigMap's name.
	Name string `json:"name"`
	// Key is the entry's key.
	Key string `json:"key"`
}
