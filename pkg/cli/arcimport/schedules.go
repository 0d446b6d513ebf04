package arcimport

import (
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"startline.dev/startline/pkg/apis/v1alpha1"
)

// readOverrides converts scheduledOverrides. In both products the first open window wins.
func (c *conversion) readOverrides(spec *fields, spares bool) {
	pool := &c.pool.Spec
	for i, override := range spec.objects("scheduledOverrides") {
		minimum := ptr.Deref(take[*int32](override, "minReplicas"), pool.MinTotalRunners)
		schedule := v1alpha1.Schedule{Name: fmt.Sprintf("override-%d", i+1), MinTotalRunners: &minimum}
		if spares {
			schedule.MinRunners = &minimum
		}
		if minimum > *pool.MaxRunners {
			schedule.MaxRunners = &minimum
			override.note(Changed, "minReplicas", "is above the maximum, so the schedule raises maxRunners too")
		}
		readWindow(override, &schedule)
		pool.Schedules = append(pool.Schedules, schedule)
	}
}

func readWindow(override *fields, schedule *v1alpha1.Schedule) {
	start, end := readTime(override, "startTime"), readTime(override, "endTime")
	rule := override.object("recurrenceRule")
	frequency := take[string](rule, "frequency")
	if frequency == "" {
		rule.drop("the override does not recur, so it had no effect; nothing to do", "untilTime")
		schedule.Start, schedule.End = start.Format(time.RFC3339), end.Format(time.RFC3339)
		return
	}
	if start.Second() != 0 {
		override.note(Changed, "startTime", "a recurring window opens on the minute, so it opens %d s earlier", start.Second())
	}
	start = start.Truncate(time.Minute)
	schedule.Start, schedule.Duration = start.Format(time.RFC3339), &metav1.Duration{Duration: end.Sub(start)}
	if rule.has("untilTime") {
		schedule.End = readTime(rule, "untilTime").Format(time.RFC3339)
	}
	rule.ignore("untilTime")

	start, schedule.TimeZone = inNamedZone(start)
	days, known := map[string]string{
		"daily":   "* * *",
		"weekly":  "* * " + strings.ToUpper(start.Format("Mon")),
		"monthly": start.Format("2 * *"),
		"yearly":  start.Format("2 1 *"),
	}[strings.ToLower(frequency)]
	if !known {
		rule.note(Missing, "frequency", "must be Daily, Weekly, Monthly or Yearly")
	}
	schedule.Cron = fmt.Sprintf("%d %d %s", start.Minute(), start.Hour(), days)
	rule.note(Changed, "frequency", "becomes cron at a fixed offset from UTC; to follow daylight saving, write it in a timeZone such as Europe/Berlin")
}

// inNamedZone keeps a time's own offset if a zone has it, so that the cron line reads as the user wrote the time.
func inNamedZone(t time.Time) (time.Time, string) {
	const hour = 3600
	_, offset := t.Zone()
	if offset == 0 || offset%hour != 0 || offset < -12*hour || offset > 14*hour {
		return t.UTC(), ""
	}
	return t, fmt.Sprintf("Etc/GMT%+d", -offset/hour) // These zones are named with the opposite sign.
}

func readTime(f *fields, key string) time.Time {
	t, err := time.Parse(time.RFC3339, take[string](f, key))
	if err != nil {
		f.note(Missing, key, "must be a time such as 2026-12-24T00:00:00Z")
	}
	return t
}
