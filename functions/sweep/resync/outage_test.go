package resync

import (
	"testing"
	"time"

	"startline.dev/startline/pkg/github/webhook"
)

func TestAJobIsFoundAmongMoreFailedDeliveriesThanTheBudgetCovers(t *testing.T) {
	f := newFixture(t, 2000)
	f.cold = true
	for range 30 {
		f.sweep(time.Minute)
	}
	id := f.add(1900, webhook.Queued)
	f.failDelivery(1900, id)
	for range 200 {
		hosted := f.add(1901, webhook.Completed)
		f.failDelivery(1901, hosted)
		f.github.deliveries[len(f.github.deliveries)-1].Request.Payload.Job.Labels = []string{"ubuntu-latest"}
	}
	f.finds(id, 2, time.Minute)
}
