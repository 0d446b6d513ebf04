package rest

import (
	"reflect"

	gogithub "github.com/google/go-github/v60/github"

	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"startline.dev/startline/pkg/github"
)

const (
	// PageSize is the most that GitHub lists at once.
	PageSize = 100
	// maxPages ends a listing that a broken server never would.
	maxPages      = 200
	maxCacheBytes = 8 << 20
)

// Meter rations reads. It is asked before each, and done is told whether GitHub charged for it.
type Meter func() (done func(free bool), err error)

// Metered gives a copy of the client whose reads go through meter.
func (s *Client) Metered(meter Meter) *Client {
	metered := *s
	metered.meter = meter
	return &metered
}

// Page says what follows a page of a listing. The address in a Link header is never used.
type Page struct {
	More bool
	// Cursor starts the next page of a listing that has cursors.
	Cursor string
}

// PagePath adds a page's number to the path of a listing.
func PagePath(path string, number int) string {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	path += separator + "per_page=" + strconv.Itoa(PageSize)
	if number > 1 {
		path += "&page=" + strconv.Itoa(number)
	}
	return path
}

// Get reads a path under the API's base, at no cost in quota if it has not changed since the last time.
func Get[T any](ctx context.Context, s *Client, path string) (T, Page, error) {
	var value, none T
	if err := ctx.Err(); err != nil {
		return none, Page{}, err
	}
	done := func(bool) {}
	if s.meter != nil {
		var err error
		if done, err = s.meter(); err != nil {
			return none, Page{}, err
		}
	}
	cached := s.clients.pages.get(s.pageKey(path))
	if cached.kind != reflect.TypeFor[T]() {
		cached = cachedPage{}
	}
	answer, err := s.Do(ctx, github.Call{
		AsApp: strings.HasPrefix(path, "app/"), ETag: cached.etag,
		Send: func(ctx context.Context, api *gogithub.Client) (*gogithub.Response, error) {
			request, err := api.NewRequest(http.MethodGet, path, nil)
			if err != nil {
				return nil, err
			}
			return api.Do(ctx, request, &value)
		},
	})
	if strings.HasPrefix(path, s.runnersPath()) {
		s.clients.moved.Store(s.Scope, answer.Redirected)
	}
	done(answer.Status == http.StatusNotModified || github.Skippable(err))
	if err != nil {
		return none, Page{}, err
	}
	if answer.Status == http.StatusNotModified {
		cached.wasted, err = false, json.Unmarshal(cached.content, &value)
	} else {
		// Only the fields of T are kept, which is a hundredth of what GitHub sends.
		before := cached.content
		page := Page{More: strings.Contains(answer.Header.Get("Link"), `rel="next"`), Cursor: answer.Cursor}
		cached = cachedPage{etag: answer.Header.Get("ETag"), kind: reflect.TypeFor[T](), page: page}
		cached.content, err = json.Marshal(value)
		cached.wasted = bytes.Equal(before, cached.content)
	}
	if err != nil {
		return none, Page{}, err
	}
	cached.readAt = s.clients.Clock.Now()
	s.clients.pages.put(s.pageKey(path), cached)
	return value, cached.page, nil
}

// List reads every page of a listing, whose items are picked from a page of type P. With an error, it
// gives those that it got.
func List[P, T any](ctx context.Context, s *Client, path string, pick func(P) []T) ([]T, error) {
	var all []T
	for number := 1; number <= maxPages; number++ {
		content, page, err := Get[P](ctx, s, PagePath(path, number))
		if all = append(all, pick(content)...); err != nil || !page.More {
			return all, err
		}
	}
	return all, fmt.Errorf("%s has over %d pages", path, maxPages)
}

// Cached tells whether reading a path again may be free.
func (s *Client) Cached(path string) bool {
	page := s.clients.pages.get(s.pageKey(path))
	return page.etag != "" && !page.wasted
}

func (s *Client) pageKey(path string) string { return s.Credential() + " " + s.Version() + " " + path }

// pageCache holds what conditional requests need. It never answers in GitHub's place.
type pageCache struct {
	mu    sync.Mutex
	pages map[string]cachedPage
	bytes int
}

type cachedPage struct {
	etag string
	// kind is the type whose fields content holds.
	kind    reflect.Type
	content []byte
	page    Page
	readAt  time.Time
	// wasted is true if the last read was charged for although nothing of interest had changed.
	wasted bool
}

func (c *pageCache) get(key string) cachedPage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pages[key]
}

func (c *pageCache) put(key string, page cachedPage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pages == nil {
		c.pages = map[string]cachedPage{}
	}
	c.remove(key)
	c.pages[key] = page
	if c.bytes += page.size(key); c.bytes <= maxCacheBytes {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Keys(c.pages), func(a, b string) int { return c.pages[a].readAt.Compare(c.pages[b].readAt) })
	for ; c.bytes > maxCacheBytes*3/4; oldestFirst = oldestFirst[1:] {
		c.remove(oldestFirst[0])
	}
}

func (c *pageCache) remove(key string) {
	if page, ok := c.pages[key]; ok {
		c.bytes -= page.size(key)
		delete(c.pages, key)
	}
}

func (p cachedPage) size(key string) int {
	const overhead = 128
	return len(key) + len(p.etag) + len(p.content) + overhead
}
