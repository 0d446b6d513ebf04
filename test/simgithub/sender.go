package simgithub

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"
)

// maxSending keeps a burst within the process's file descriptors. The deadline starts after the wait.
const maxSending = 512

type sender struct {
	client *http.Client
	slots  chan struct{}
}

func newSender(timeout time.Duration) *sender {
	return &sender{slots: make(chan struct{}, maxSending), client: &http.Client{
		Timeout:       timeout,
		Transport:     &http.Transport{MaxIdleConns: maxSending, MaxIdleConnsPerHost: maxSending},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Sign returns the X-Hub-Signature-256 header of a body.
func Sign(secret string, body []byte) string { return "sha256=" + mac(sha256.New, secret, body) }

func mac(algorithm func() hash.Hash, secret string, body []byte) string {
	sum := hmac.New(algorithm, []byte(secret))
	sum.Write(body)
	return hex.EncodeToString(sum.Sum(nil))
}

func (s *Server) dispatch(m message, filter func(Delivery) Fate) {
	var fate Fate
	if filter != nil {
		fate = filter(m.Delivery)
	}
	if fate.Drop {
		return
	}
	s.lock()
	defer s.unlock()
	for range 1 + fate.Duplicates {
		switch {
		case fate.Fail:
			s.record(m, max(0, cmp.Or(fate.FailStatus, http.StatusBadGateway)), nil, 0)
		case m.unsent:
			s.record(m, http.StatusAccepted, nil, 0)
		case fate.Hold:
			s.held = append(s.held, m)
		default:
			s.sending++
			s.after(fate.Delay, func() { go s.send(m) })
		}
	}
}

// send makes one attempt. Whatever comes of it, there is no retry.
func (s *Server) send(m message) {
	s.sender.slots <- struct{}{}
	var settings Hook
	s.locked(func() { settings = m.hook.Hook })
	began := time.Now()
	status, err := s.post(m, settings)
	<-s.sender.slots
	s.lock()
	defer s.unlock()
	s.sending--
	s.record(m, status, err, time.Since(began))
}

func (s *Server) post(m message, settings Hook) (status int, err error) {
	s.naming.RLock()
	body, contentType := m.render(), "application/json"
	s.naming.RUnlock()
	if settings.Form {
		body, contentType = []byte("payload="+url.QueryEscape(string(body))), "application/x-www-form-urlencoded"
	}
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, settings.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	for name, value := range m.headers(settings) {
		request.Header.Set(name, value)
	}
	request.Header.Set("Content-Type", contentType)
	if settings.Secret != "" {
		request.Header.Set("X-Hub-Signature-256", Sign(settings.Secret, body))
		request.Header.Set("X-Hub-Signature", "sha1="+mac(sha1.New, settings.Secret, body))
	}
	response, err := s.sender.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.Copy(io.Discard, response.Body) // only so that the connection can be reused
	return response.StatusCode, nil
}

func (m message) headers(settings Hook) map[string]string {
	targetType, targetID := "integration", settings.App
	if settings.App == 0 {
		target := m.hook.scope
		if target == nil {
			target = m.owner.organization()
		}
		targetType, targetID = [...]string{"business", "organization", "repository"}[target.kind], target.id
	}
	return map[string]string{
		"User-Agent":                             "GitHub-Hookshot/simulated",
		"X-GitHub-Event":                         m.Event,
		"X-GitHub-Delivery":                      m.GUID,
		"X-GitHub-Hook-ID":                       strconv.FormatInt(m.hook.id, 10),
		"X-GitHub-Hook-Installation-Target-ID":   strconv.FormatInt(targetID, 10),
		"X-GitHub-Hook-Installation-Target-Type": targetType,
	}
}

func (s *Server) record(m message, status int, err error, took time.Duration) {
	m.ID, m.Status, m.Time = s.nextID(), status, s.now
	a := &attempt{message: m, duration: took}
	switch {
	case m.OK():
		a.outcome = "OK"
	case os.IsTimeout(err):
		a.outcome = "timed out"
	case status == 0:
		a.outcome = "failed to connect to host"
	default:
		a.outcome = fmt.Sprintf("Invalid HTTP Response: %d", status)
	}
	s.attempts = append(s.attempts, a)
	m.hook.attempts = append(m.hook.attempts, a)
}
