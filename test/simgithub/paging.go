package simgithub

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

func (c *call) number(name string, fallback int) int {
	if n, err := strconv.Atoi(c.query.Get(name)); err == nil && n > 0 {
		return n
	}
	return fallback
}

func (c *call) pageSize() int { return min(c.number("per_page", 30), 100) }

// page returns the page of items that a call asks for, and sets the Link header.
func page[T any](c *call, items []T) []T {
	size := c.pageSize()
	last := (len(items) + size - 1) / size
	number := min(c.number("page", 1), last+1)
	var links []string
	if number < last {
		links = append(links, c.link("next", "page", strconv.Itoa(number+1)), c.link("last", "page", strconv.Itoa(last)))
	}
	if number > 1 {
		links = append(links, c.link("prev", "page", strconv.Itoa(number-1)), c.link("first", "page", "1"))
	}
	if links != nil {
		c.header.Set("Link", strings.Join(links, ", "))
	}
	return items[min((number-1)*size, len(items)):min(number*size, len(items))]
}

// link points at the address that was called, with one parameter changed.
func (c *call) link(relation, name, value string) string {
	scheme := "http"
	if c.http.TLS != nil || isAPIHost(c.Host) {
		scheme = "https"
	}
	path, rawQuery, _ := strings.Cut(c.Path, "?")
	query, _ := url.ParseQuery(rawQuery) // malformed pairs are left out
	query.Set(name, value)
	return fmt.Sprintf("<%s://%s%s?%s>; rel=%q", scheme, c.Host, path, query.Encode(), relation)
}
