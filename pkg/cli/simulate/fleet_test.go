package simulate

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

func TestPoolsShareAQuota(t *testing.T) {
	var pools []*v1alpha1.RunnerPool
	fleet := &v1alpha1.RunnerQuota{Spec: v1alpha1.RunnerQuotaSpec{Limits: corev1.ResourceList{v1alpha1.ResourceRunners: resource.MustParse("4")}}}
	for i, name := range []string{"standby", "web", "deploy"} {
		pool := newPool(v1alpha1.RunnerPoolSpec{Labels: []string{"self-hosted", name + "-label"}})
		pool.Namespace, pool.Name = "runners", name
		pools = append(pools, pool)
		fleet.Spec.Shares = append(fleet.Spec.Shares, v1alpha1.Share{Name: name, Pools: []string{"*/" + name}, Priority: int32(i)})
	}
	pools[0].Spec.MinRunners = 3
	trace, err := ReadTrace("jobs.csv", strings.NewReader("arrival,duration,label\n"+strings.Repeat("0,90,web\n", 20)+"50,90,\"self-hosted,deploy-label\"\n0,90,macos\n"))
	if err != nil {
		t.Fatal(err)
	}
	trace.Start = monday
	o := Options{Startup: 10 * time.Second, Quotas: []*v1alpha1.RunnerQuota{fleet}}
	report, err := Run(t.Context(), pools, trace, o)
	if err != nil {
		t.Fatal(err)
	}
	standby, web, deploy := report.Pools[0], report.Pools[1], report.Pools[2]
	// The standby yields at once, and deploy gets one of the first four slots that come free, at 100 s.
	if web.Jobs != 20 || web.PeakRunners != 4 || web.WaitSeconds.Max != 510 || deploy.Jobs != 1 || deploy.WaitSeconds.Max != 60 {
		t.Errorf("web: %d jobs, peak %d, waits %+v; deploy: %d jobs, waits %+v", web.Jobs, web.PeakRunners, web.WaitSeconds, deploy.Jobs, deploy.WaitSeconds)
	}
	if back := standby.Samples[1]; standby.Samples[0].Runners() != 0 || back.At != 500*time.Second || back.Runners() != 3 {
		t.Errorf("standby: %+v", standby.Samples)
	}
	if _, err := Run(t.Context(), pools, Trace{Start: monday, Jobs: []Job{{}}}, o); err == nil || !strings.Contains(err.Error(), "column label") {
		t.Errorf("with no labels: %v", err)
	}
}
