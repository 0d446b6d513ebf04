package poolfile_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/cli/poolfile"
)

func quotaFile(limits, shares string) string {
	return fmt.Sprintf("{apiVersion: startline.dev/v1alpha1, kind: RunnerQuota, metadata: {name: shown}, spec: {limits: {%s}, shares: [%s]}}", limits, shares)
}

const everyPool = "{name: all, pools: ['*/*']}"

var goodQuotas = []string{
	quotaFile("runners: 60, cpu: '400', memory: 1Ti, nvidia.com/gpu: 8, pods: 1k", "{name: deploy, pools: [ci/deploy], priority: 100, reserved: {runners: 2}}, "+everyPool),
	quotaFile("runners: 0", "{name: web, pools: ['team-*/web.*'], weight: 2, reserved: {runners: 5}}"),
}

var badQuotas = []struct{ file, field string }{
	{quotaFile("", everyPool), "spec.limits"},
	{quotaFile("runner: 5", everyPool), "spec.limits"},
	{quotaFile("requests.cpu: 5", everyPool), "spec.limits"},
	{quotaFile("runners: '1.5'", everyPool), "spec.limits"},
	{quotaFile("runners: -1", everyPool), "spec.limits"},
	{quotaFile("memory: '-1Gi'", everyPool), "spec.limits"},
	{quotaFile("memory: 1GB", everyPool), "spec.limits"},
	{quotaFile("runners: 5", ""), "spec.shares"},
	{quotaFile("runners: 5", everyPool+", "+everyPool), "spec.shares[1]"},
	{quotaFile("runners: 5", "{name: web, pools: []}"), "spec.shares[0].pools"},
	{quotaFile("runners: 5", "{name: web, pools: [web]}"), "spec.shares[0].pools[0]"},
	{quotaFile("runners: 5", "{name: web, pools: ['*/*'], weight: 0}"), "spec.shares[0].weight"},
	{quotaFile("runners: 5", "{name: web, pools: ['*/*'], reserved: {cpu: 1}}"), "spec.shares"},
	{quotaFile("runners: 5", "{name: web, pools: ['*/*'], wieght: 2}"), "spec.shares[0].wieght"},
}

func (s server) testQuotas(t *testing.T) {
	online := func(file string) (*v1alpha1.RunnerQuota, error) {
		body, err := yaml.YAMLToJSON([]byte(file))
		must(t, err)
		result := s.Client.Discovery().RESTClient().Post().AbsPath("/apis/startline.dev/v1alpha1/namespaces", namespace, "runnerquotas").
			Param("dryRun", "All").Param("fieldValidation", "Strict").SetHeader("Content-Type", "application/json").Body(body).Do(t.Context())
		if err := result.Error(); err != nil {
			return nil, err
		}
		stored, _ := result.Raw()
		quota := &v1alpha1.RunnerQuota{}
		return quota, yaml.Unmarshal(stored, quota)
	}
	for _, file := range goodQuotas {
		stored, err := online(file)
		must(t, err)
		if found, err := poolfile.ReadLocated("", strings.NewReader(file)); err != nil || !equality.Semantic.DeepEqual(found.Quotas[0].Spec, stored.Spec) {
			t.Errorf("offline: %+v, %v, for\n%s", found, err, file)
		}
	}
	for _, bad := range badQuotas {
		_, serverErr := online(bad.file)
		_, err := poolfile.ReadLocated("", strings.NewReader(bad.file))
		if !strings.Contains(fmt.Sprint(serverErr), bad.field) || !strings.Contains(fmt.Sprint(err), bad.field) {
			t.Errorf("online: %v\noffline: %v\nwant refusals of %s, for\n%s", serverErr, err, bad.field, bad.file)
		}
	}
}

func (s server) createShownQuota(t *testing.T) {
	found, err := poolfile.ReadLocated("", strings.NewReader(goodQuotas[0]))
	must(t, err)
	quota, err := s.client.Quotas(namespace).Create(t.Context(), found.Quotas[0].RunnerQuota, metav1.CreateOptions{})
	must(t, err)
	quota.Status = v1alpha1.RunnerQuotaStatus{Usage: "runners 4/4", HeldBy: "web 4", Waiting: 3, Next: "deploy"}
	_, err = s.client.Quotas(namespace).UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	must(t, err)
}
