package record

import "startline.dev/startline/pkg/apis/v1alpha1"

// Snapshot is an install's pools and records, as they were listed at one time.
type Snapshot struct {
	Quotas  []*v1alpha1.RunnerQuota
	Pools   []*v1alpha1.RunnerPool
	Runners []*Runner
	Jobs    []*v1alpha1.WorkflowJob
}
