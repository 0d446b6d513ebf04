package scaleset

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"startline.dev/startline/pkg/events"
)

// Session is the right to read one set's queue. A set has one at a time. It is not safe for concurrent use.
type Session struct {
	SetID int64
	ID    string
	// Statistics are those of the session's last opening or refresh, or nil.
	Statistics *events.Statistics

	queue string
	token string
	// cursor is the last message that was handled. It starts at 0, so that what an earlier session left comes again.
	cursor int64
	// undeleted are handled messages that the next session would get again, long after those that followed them.
	undeleted []int64
}

type wireSession struct {
	ID         string             `json:"sessionId"`
	Queue      string             `json:"messageQueueUrl"`
	Token      string             `json:"messageQueueAccessToken"`
	Statistics *events.Statistics `json:"statistics"`
}

func sessionPath(setID int64, id string) string {
	return setPath(setID) + "/sessions/" + url.PathEscape(id)
}

// OpenSession fails with ErrSessionConflict while another client holds the set, and with ErrSetNotFound.
func (c *Client) OpenSession(ctx context.Context, setID int64, owner string) (*Session, error) {
	var opened wireSession
	err := c.call(ctx, http.MethodPost, setPath(setID)+"/sessions", nil, map[string]string{"ownerName": owner}, &opened)
	if err != nil {
		return nil, means(means(err, http.StatusConflict, ErrSessionConflict), http.StatusNotFound, ErrSetNotFound)
	}
	if opened.ID == "" {
		return nil, errors.New("GitHub's answer to the opening of a session has no id")
	}
	return &Session{SetID: setID, ID: opened.ID, Statistics: opened.Statistics, queue: opened.Queue, token: opened.Token}, nil
}

// ReplaceSession is OpenSession after an earlier session, whose id may be empty. That one would block for over a
// minute, so it is ended first or, if GitHub does not allow that, carried on.
func (c *Client) ReplaceSession(ctx context.Context, setID int64, earlier, owner string) (*Session, error) {
	if earlier == "" {
		return c.OpenSession(ctx, setID, owner)
	}
	// The opening shows whether this worked.
	_ = c.CloseSession(ctx, setID, earlier)
	session, err := c.OpenSession(ctx, setID, owner)
	if resumed := (&Session{SetID: setID, ID: earlier}); errors.Is(err, ErrSessionConflict) && c.Refresh(ctx, resumed) == nil {
		return resumed, nil
	}
	return session, err
}

// Refresh gives a session a new queue token and new statistics.
func (c *Client) Refresh(ctx context.Context, s *Session) error {
	var refreshed wireSession
	if err := c.call(ctx, http.MethodPatch, sessionPath(s.SetID, s.ID), nil, nil, &refreshed); err != nil {
		return sessionError(err)
	}
	s.Statistics, s.queue, s.token = refreshed.Statistics, refreshed.Queue, refreshed.Token
	return nil
}

// CloseSession needs only the session's id, so that a successor can end it. It succeeds if the session is gone.
func (c *Client) CloseSession(ctx context.Context, setID int64, id string) error {
	err := c.call(ctx, http.MethodDelete, sessionPath(setID, id), nil, nil, nil)
	if errors.Is(sessionError(err), ErrSessionGone) {
		return nil
	}
	return err
}

// sessionError takes every lasting refusal for the session's end, since GitHub has several words for that.
func sessionError(err error) error {
	if status := statusOf(err); lasting(err) != nil && status != http.StatusUnauthorized && status != http.StatusForbidden {
		return fmt.Errorf("%w: %w", ErrSessionGone, err)
	}
	return err
}

// Poll waits for the set's next message until ctx ends. It is nil if GitHub ended the poll without one. capacity is
// how many jobs the set may have in all, running ones included.
func (c *Client) Poll(ctx context.Context, s *Session, capacity int) (*Message, error) {
	// A deletion that fails again is tried before the next poll, and must not hold this one up.
	_ = c.deleteHandled(ctx, s)
	content, err := c.callQueue(ctx, s, func(queue *url.URL) request {
		if s.cursor > 0 {
			query := queue.Query()
			query.Set("lastMessageId", strconv.FormatInt(s.cursor, 10))
			queue.RawQuery = query.Encode()
		}
		header := http.Header{}
		header.Set("Accept", "application/json; api-version="+apiVersion)
		header.Set("X-ScaleSetMaxCapacity", strconv.Itoa(capacity))
		return request{name: "a poll", method: http.MethodGet, url: queue, header: header, held: true}
	})
	if err != nil || len(content) == 0 {
		return nil, sessionError(err)
	}
	return parseMessage(content)
}

// Delete removes a message that has been handled. If that fails, this session skips the message, and goes on trying.
func (c *Client) Delete(ctx context.Context, s *Session, messageID int64) error {
	s.cursor, s.undeleted = max(s.cursor, messageID), append(s.undeleted, messageID)
	return c.deleteHandled(ctx, s)
}

func (c *Client) deleteHandled(ctx context.Context, s *Session) error {
	for ; len(s.undeleted) > 0; s.undeleted = s.undeleted[1:] {
		_, err := c.callQueue(ctx, s, func(queue *url.URL) request {
			return request{name: "the deletion of a message", method: http.MethodDelete, url: queue.JoinPath(strconv.FormatInt(s.undeleted[0], 10))}
		})
		// A lasting refusal is what a second deletion may get.
		if err != nil && (lasting(err) == nil || errors.Is(err, ErrSessionGone)) {
			return err
		}
	}
	return nil
}

// Acquire asks Enterprise Server to assign offered jobs to the set. Other sets may win some of them.
func (c *Client) Acquire(ctx context.Context, s *Session, requestIDs []int64) error {
	grant, err := c.grant(ctx)
	if err != nil {
		return err
	}
	path := setPath(s.SetID) + "/acquirejobs"
	_, err = c.callQueue(ctx, s, func(*url.URL) request {
		return request{name: "POST " + path, method: http.MethodPost, url: serviceURL(grant.service, path, nil), body: requestIDs}
	})
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// Offers lists the jobs that wait to be acquired. github.com has none, and may lack the route.
func (c *Client) Offers(ctx context.Context, setID int64) ([]int64, error) {
	var offers list[events.Entry]
	err := c.call(ctx, http.MethodGet, setPath(setID)+"/acquirablejobs", nil, nil, &offers)
	if statusOf(err) == http.StatusNotFound {
		return nil, nil
	}
	var ids []int64
	for _, offer := range offers.Value {
		ids = append(ids, offer.RequestID)
	}
	return ids, err
}

// callQueue makes a call with the queue token, which one refresh renews if it has expired.
func (c *Client) callQueue(ctx context.Context, s *Session, build func(queue *url.URL) request) ([]byte, error) {
	for refreshed := false; ; refreshed = true {
		queue, err := trustedURL("the message queue", s.queue)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrSessionGone, err)
		}
		r := build(queue)
		r.authorization = "Bearer " + s.token
		content, err := c.send(ctx, r)
		switch status := statusOf(err); {
		case status != http.StatusUnauthorized && status != http.StatusForbidden:
			return content, err
		case refreshed:
			return nil, fmt.Errorf("%w: %w", ErrSessionGone, err)
		}
		if err := c.Refresh(ctx, s); err != nil {
			return nil, err
		}
	}
}
