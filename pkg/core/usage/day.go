package usage

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

const (
	day = 24 * time.Hour
	// Retention is how long a Day is kept.
	Retention = 90 * day
	// MaxDayBytes bounds a stored Day, and so the whole history.
	MaxDayBytes = 128 << 10
	maxDayRows  = 4000
	// maxDecodedBytes is far above what startline writes.
	maxDecodedBytes = 16 << 20
)

// Day is one day's usage. Fields may be added, never renamed.
type Day struct {
	// Batch is the journal's latest batch that Rows include.
	Batch int64 `json:"batch"`
	Rows  []Row `json:"rows"`
}

// Take adds the journal's pending rows of a date, and reports false if it has them already.
func (d *Day) Take(date string, journal *Journal) bool {
	if d.Batch >= journal.Batch {
		return false
	}
	own := slices.DeleteFunc(slices.Clone(journal.Pending), func(row Row) bool { return row.Day != date })
	d.Batch, d.Rows = journal.Batch, Merge(append(d.Rows, own...), same)
	return true
}

// Encode gives at most MaxDayBytes. To fit, the smallest rows lose their names, but never their totals.
func (d *Day) Encode() ([]byte, error) {
	for limit := maxDayRows; ; limit = min(limit, len(d.Rows)) * 3 / 4 {
		d.Rows = fold(d.Rows, limit)
		if data, err := Encode(d); err != nil || len(data) <= MaxDayBytes || limit == 0 {
			return data, err
		}
	}
}

// fold merges the smallest rows, first by repository, then by pool and then altogether, until few enough are left.
func fold(rows []Row, limit int) []Row {
	steps := []func(*Key){
		func(key *Key) { key.Workflow = Other },
		func(key *Key) { key.Repository, key.Workflow = Other, Other },
		func(key *Key) { key.Pool, key.Repository, key.Workflow = Other, Other, Other },
	}
	for _, step := range steps {
		for kept := limit * 7 / 8; len(rows) > limit && kept >= limit/2; kept -= limit/8 + 1 {
			small := Merge(rows[kept:], func(key Key) Key {
				idle := key.Repository == Idle
				if step(&key); idle {
					key.Repository, key.Workflow = Idle, Idle
				}
				return key
			})
			// A step that would not do is not worth the names that it costs.
			if merged := Merge(slices.Concat(rows[:kept], small), same); len(merged) <= limit {
				return merged
			}
		}
	}
	return rows
}

// Encode stores a Day or a Journal as gzipped JSON.
func Encode(value any) ([]byte, error) {
	var data bytes.Buffer
	zipper := gzip.NewWriter(&data)
	if err := json.NewEncoder(zipper).Encode(value); err != nil {
		return nil, err
	}
	err := zipper.Close()
	return data.Bytes(), err
}

// Decode undoes Encode. No data leaves the value as it is.
func Decode(data []byte, value any) error {
	if len(data) == 0 {
		return nil
	}
	unzipper, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipper, maxDecodedBytes)).Decode(value)
	}
	if err != nil {
		return fmt.Errorf("reading stored usage: %w", err)
	}
	return nil
}
