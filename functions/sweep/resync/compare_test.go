package resync

import (
	"testing"
	"time"

	"startline.dev/startline/pkg/apis/v1alpha1"
	"startline.dev/startline/pkg/core/record"
	"startline.dev/startline/pkg/github/webhook"
)

const (
	queued, started, done = webhook.Queued, webhook.InProgress, webhook.Completed
	idle, retiring, gone  = "linux-abcde-1", "linux-abcde-2", "linux-abcde-3"
)

func saying(status, runner string, labels ...string) webhook.Payload {
	if labels == nil {
		labels = []string{"linux"}
	}
	return webhook.Payload{
		Action: status, Job: webhook.Job{ID: 1, Status: status, RunnerName: runner, Labels: labels},
		Repository: webhook.Repository{FullName: "acme/web", HTMLURL: "https://git.example.com/acme/web"},
	}
}

// indexAfter has a record made from a payload, unless that is zero.
func indexAfter(t *testing.T, heard webhook.Payload, age time.Duration) *index {
	snapshot := record.Snapshot{
		Pools:   []*v1alpha1.RunnerPool{newPool("linux", "https://git.example.com/acme")},
		Runners: []*record.Runner{newRunner(1, v1alpha1.RunnerIdle), newRunner(2, v1alpha1.RunnerRetiring)},
	}
	if heard.Action != "" {
		news, err := heard.JobUpdate()
		if err != nil {
			t.Fatal(err)
		}
		snapshot.Jobs = []*v1alpha1.WorkflowJob{{}}
		record.Advance(snapshot.Jobs[0], news, start)
	}
	return newIndex(snapshot, start.Add(age))
}

func TestAJobIsComparedWithItsRecord(t *testing.T) {
	var none webhook.Payload
	elsewhere := saying(queued, "")
	elsewhere.Repository.FullName = "acme/api"
	for name, c := range map[string]struct {
		record, truth webhook.Payload
		age           time.Duration
		retract, news bool
	}{
		"lost job":                {none, saying(queued, ""), 0, false, true},
		"job for another pool":    {none, saying(queued, "", "windows"), 0, false, false},
		"gated, no record":        {none, saying(waiting, ""), 0, false, false},
		"running on ours":         {none, saying(started, gone), 0, false, true},
		"running elsewhere":       {none, saying(started, "laptop"), 0, false, false},
		"ended on a live runner":  {none, saying(done, retiring), 0, false, true},
		"ended long ago":          {none, saying(done, gone), 0, false, false},
		"agreed":                  {saying(queued, "", "LINUX"), saying(queued, ""), time.Hour, false, false},
		"started":                 {saying(queued, ""), saying(started, "laptop"), 0, false, true},
		"ended":                   {saying(started, idle), saying(done, idle), 0, false, true},
		"gated":                   {saying(queued, ""), saying(waiting, ""), time.Minute, true, false},
		"just approved":           {saying(queued, ""), saying(waiting, ""), time.Second, false, false},
		"held back":               {saying(queued, ""), saying("pending", ""), time.Hour, false, false},
		"queued again":            {saying(started, idle), saying(queued, ""), time.Minute, true, true},
		"falsely ended":           {saying(done, ""), saying(queued, ""), time.Minute, true, true},
		"REST lags":               {saying(done, idle), saying(queued, ""), time.Second, false, false},
		"wrong labels":            {saying(queued, "", "windows"), saying(queued, ""), 0, true, true},
		"not ours after all":      {saying(queued, ""), saying(queued, "", "windows"), 0, true, false},
		"wrong repository":        {elsewhere, saying(queued, ""), 0, true, true},
		"falsely ended on ours":   {saying(done, idle), saying(started, idle), time.Minute, true, true},
		"ended on a stranger's":   {saying(done, "laptop"), saying(started, "laptop"), time.Minute, false, false},
		"taken by another runner": {saying(started, gone), saying(started, idle), time.Minute, true, true},
	} {
		got := indexAfter(t, c.record, c.age).compareJob(c.truth.Action, c.truth.Job.JobUpdate(c.truth.Action, "git.example.com", c.truth.Repository.FullName, nil))
		if (got.retract != nil) != c.retract || (got.news != nil) != c.news {
			t.Errorf("%s: retract %t, news %t", name, got.retract != nil, got.news != nil)
		}
	}
}

func TestWhichRecordsAreAskedAbout(t *testing.T) {
	for name, c := range map[string]struct {
		record     webhook.Payload
		age        time.Duration
		registered map[string]bool
		want       bool
	}{
		"just queued":         {saying(queued, ""), time.Second, nil, false},
		"queued for a while":  {saying(queued, ""), time.Minute, nil, true},
		"running":             {saying(started, idle), time.Minute, map[string]bool{idle: true}, false},
		"listing incomplete":  {saying(started, idle), time.Minute, nil, false},
		"registration gone":   {saying(started, idle), time.Minute, map[string]bool{}, true},
		"runner ending":       {saying(started, retiring), 0, nil, true},
		"runner gone":         {saying(started, gone), 0, nil, true},
		"on a foreign runner": {saying(started, "laptop"), time.Minute, map[string]bool{}, false},
		"there for long":      {saying(started, "laptop"), time.Hour, nil, true},
	} {
		if v := indexAfter(t, c.record, c.age); v.due(v.Jobs[0], c.registered) != c.want {
			t.Errorf("%s: want %t", name, c.want)
		}
	}
}
