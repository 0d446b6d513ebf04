package runnerpod

import (
	"testing"

	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
)

func TestRequestsAreThoseThatTheSchedulerCounts(t *testing.T) {
	const runner = "{name: runner, resources: {requests: {cpu: 2}, limits: {cpu: 4, memory: 1Gi}}}"
	for spec, want := range map[string]string{
		"containers: [" + runner + "]": "cpu=2,memory=1Gi",
		"containers: [" + runner + ", {name: db, image: db, resources: {requests: {cpu: 500m}}}]":                                   "cpu=2500m,memory=1Gi",
		"containers: [" + runner + "], initContainers: [{name: i, image: i, resources: {requests: {cpu: 3}}}]":                      "cpu=3,memory=1Gi",
		"containers: [" + runner + "], initContainers: [{name: i, image: i, restartPolicy: Always, resources: {limits: {cpu: 3}}}]": "cpu=5,memory=1Gi",
		"containers: [" + runner + "], resources: {requests: {cpu: 8}}":                                                             "cpu=8,memory=1Gi",
	} {
		pool := &v1alpha1.RunnerPool{}
		if err := yaml.Unmarshal([]byte("spec: {template: {spec: {"+spec+"}}}"), pool); err != nil {
			t.Fatal(err)
		}
		if got := record.FormatRequests(Requests(pool)); got != want {
			t.Errorf("%s: got %s, want %s", spec, got, want)
		}
	}
}
