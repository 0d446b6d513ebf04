package survey

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"startline.dev/startline/pkg/internal/github"
	"startline.dev/startline/pkg/internal/webhook"
)

const (
	// hooksInterval is how often hooks are looked for when that cannot be free, as after a refusal.
	hooksInterval    = 15 * time.Minute
	maxHooks         = 5
	maxDeliveryPages = 3
	// maxDeliveryAge bounds the first look at a hook.
	maxDeliveryAge = time.Hour
	jobEvent       = "workflow_job"
)

// hook is how far a webhook's deliveries have been read.
type hook struct {
	ID int64 `json:"id,omitempty"`
	// Last is the newest delivery that has been dealt with.
	Last      int64     `json:"last,omitempty"`
	RefusedAt time.Time `json:"refusedAt,omitzero"`
}

type delivery struct {
	ID           int64     `json:"id"`
	DeliveredAt  time.Time `json:"delivered_at"`
	StatusCode   int       `json:"status_code"`
	Event        string    `json:"event"`
	Action       string    `json:"action"`
	RepositoryID int64     `json:"repository_id"`
}

// lostJob goes by the code, since GitHub's filter for failures may miss time-outs. A lost start or end
// needs no search: the job has a record.
func (d delivery) lostJob() bool {
	return d.Event == jobEvent && (d.Action == webhook.Queued || d.Action == "") && d.StatusCode/100 != 2
}

// readDeliveries makes suspects of the repositories whose deliveries failed. A repository's own hooks
// are not read: looking at its runs costs no more, and settles the question.
func (s *site) readDeliveries(ctx context.Context) {
	if s.session.IsApp() {
		s.ledger.appHook.Do(func() { s.readHook(ctx, "app/hook", &s.ledger.AppHook) })
	}
	if named, all := s.named(); !s.isOrganization() || !all && len(named) <= recentCount {
		return
	}
	s.findHooks(ctx)
	for i := range s.progress.Hooks {
		h := &s.progress.Hooks[i]
		s.readHook(ctx, fmt.Sprintf("%s/hooks/%d", s.session.Scope.Path(), h.ID), h)
	}
}

func (s *site) findHooks(ctx context.Context) {
	path := github.PagePath(s.session.Scope.Path()+"/hooks", 1)
	free := s.session.Cached(path) && !s.progress.HooksRefused
	if !free && s.now.Sub(s.progress.HooksAt) < hooksInterval {
		return
	}
	listed, _, err := github.Get[[]struct {
		ID     int64    `json:"id"`
		Events []string `json:"events"`
	}](ctx, s.as(watching), path)
	if err != nil && !github.Unavailable(err) {
		s.fail(ctx, "listing the webhooks of "+s.session.Scope.Path(), err)
		return
	}
	known := s.progress.Hooks
	s.progress.Hooks, s.progress.HooksAt, s.progress.HooksRefused = nil, s.now, err != nil
	for _, found := range listed {
		if len(s.progress.Hooks) < maxHooks && (slices.Contains(found.Events, jobEvent) || slices.Contains(found.Events, "*")) {
			h := hook{ID: found.ID}
			if i := slices.IndexFunc(known, func(other hook) bool { return other.ID == found.ID }); i >= 0 {
				h = known[i]
			}
			s.progress.Hooks = append(s.progress.Hooks, h)
		}
	}
}

func (s *site) readHook(ctx context.Context, path string, h *hook) {
	if s.now.Sub(h.RefusedAt) < hooksInterval {
		return
	}
	fresh, err := s.deliveriesSince(ctx, path, h.Last)
	// Oldest first, so that Last can stop wherever the budget does.
	for i := len(fresh) - 1; i >= 0; i-- {
		if fresh[i].lostJob() && !s.ledger.accuseAgain(fresh[i].RepositoryID) {
			if err = s.accuseFrom(ctx, path, fresh[i]); err != nil {
				break
			}
		}
		h.Last = fresh[i].ID
	}
	if github.Unavailable(err) {
		h.RefusedAt = s.now
	} else {
		s.fail(ctx, "reading the deliveries of "+path, err)
	}
}

// deliveriesSince gives the newest first. Those beyond a few pages are left to the round.
func (s *site) deliveriesSince(ctx context.Context, path string, last int64) ([]delivery, error) {
	var fresh []delivery
	query := ""
	for range maxDeliveryPages {
		listed, page, err := github.Get[[]delivery](ctx, s.as(watching), github.PagePath(path+"/deliveries"+query, 1))
		for _, d := range listed {
			if d.ID <= last || !d.DeliveredAt.IsZero() && s.now.Sub(d.DeliveredAt) > maxDeliveryAge {
				return fresh, nil
			}
			fresh = append(fresh, d)
		}
		if err != nil || page.Cursor == "" {
			return fresh, err
		}
		query = "?cursor=" + url.QueryEscape(page.Cursor)
	}
	return fresh, nil
}

// accuseFrom reads a delivery for its repository's name. What it says of the job may be long out of date.
func (s *site) accuseFrom(ctx context.Context, path string, d delivery) error {
	detail, _, err := github.Get[struct {
		Request struct {
			Payload webhook.Payload `json:"payload"`
		} `json:"request"`
	}](ctx, s.as(watching), fmt.Sprintf("%s/deliveries/%d", path, d.ID))
	if payload := detail.Request.Payload; github.ValidRepository(payload.Repository.FullName) {
		s.ledger.accuse(suspect{Name: payload.Repository.FullName, ID: d.RepositoryID, Run: payload.Job.RunID, At: s.now})
	}
	if github.NotFound(err) {
		return nil
	}
	return err
}
