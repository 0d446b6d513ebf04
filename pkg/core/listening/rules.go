package listening

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// Labels are those of a pool's scale set: its name, and then the pool's own.
func Labels(pool *v1alpha1.RunnerPool) []string {
	labels := []string{pool.ScaleSetName()}
	for _, label := range pool.Spec.Labels {
		if !containsFold(labels, label) {
			labels = append(labels, label)
		}
	}
	return labels
}

// LabelsKey identifies a pool's labels, whatever their order and letter case.
func LabelsKey(pool *v1alpha1.RunnerPool) string {
	labels := Labels(pool)
	for i := range labels {
		labels[i] = strings.ToLower(labels[i])
	}
	slices.Sort(labels)
	hash := sha256.Sum256([]byte(strings.Join(labels, "\x00")))
	return fmt.Sprintf("%x", hash[:4])
}

// Covers tells whether a set's labels include all of a pool's.
func Covers(labels []string, pool *v1alpha1.RunnerPool) bool {
	return !slices.ContainsFunc(Labels(pool), func(label string) bool { return !containsFold(labels, label) })
}

func containsFold(list []string, item string) bool {
	return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(other, item) })
}

// SuccessorName names the set that takes over from another when a pool's labels change. A set's labels are fixed,
// and its name is taken until its jobs have ended.
func SuccessorName(pool *v1alpha1.RunnerPool, predecessor int64) string {
	const longest = 32
	name := pool.ScaleSetName()
	return fmt.Sprintf("%s-%s-%d", name[:min(len(name), longest)], LabelsKey(pool), predecessor)
}

// Capacity is how many jobs to let GitHub assign to a pool's current set. score works it out; a pause or a deletion
// does not wait for that. Phantoms take up places at GitHub, so they are added.
func Capacity(pool *v1alpha1.RunnerPool) int {
	if pool.Spec.Paused || pool.DeletionTimestamp != nil || pool.Status.Capacity <= 0 {
		return 0
	}
	return int(pool.Status.Capacity + phantoms(pool))
}

func phantoms(pool *v1alpha1.RunnerPool) int32 {
	if known := pool.Status.Demand; known != nil && known.ID == pool.ScaleSetID() {
		return known.Phantoms
	}
	return 0
}

// Waiting is how many real jobs wait in a pool's current set, by its statistics or else by the pool's records.
func Waiting(pool *v1alpha1.RunnerPool, s v1alpha1.ScaleSetStatistics) int {
	return int(max(s.AssignedJobs-s.RunningJobs-phantoms(pool), pool.Status.Queued))
}

// ExpectsStarts tells whether one of a pool's runners may take a job at any moment. A held poll does not end for that.
func ExpectsStarts(pool *v1alpha1.RunnerPool) bool {
	return pool.Status.Starting+pool.Status.Idle+pool.Status.Queued > 0
}

// Drained tells whether a pool is deleted and has no runner left.
func Drained(pool *v1alpha1.RunnerPool) bool {
	s := &pool.Status
	return pool.DeletionTimestamp != nil && s.ObservedGeneration == pool.Generation && s.Starting+s.Idle+s.Busy+s.Retiring == 0
}

// Status words a state for the pool's status. problem is nil unless listening has failed.
func (s *State) Status(problem *v1alpha1.Problem) *v1alpha1.ScaleSetStatus {
	status := &v1alpha1.ScaleSetStatus{Problem: problem}
	for _, set := range s.Draining {
		status.Draining = append(status.Draining, set.ID)
	}
	if set := s.Current; set != nil {
		status.ID, status.Name, status.Created = set.ID, set.Name, set.Created
		if set.Dropped && problem == nil {
			status.Problem = &v1alpha1.Problem{
				Reason: v1alpha1.ScaleSetLabelsDropped,
				Cause:  "GitHub keeps only the scale set's name as its label, so jobs that ask for the pool's other labels do not reach it",
				Fix:    "Remove spec.labels, or upgrade to Enterprise Server 3.21, or turn on DistributedTask.AllowRunnerScaleSetCustomLabels and edit spec.labels.",
			}
		}
	}
	return status
}
