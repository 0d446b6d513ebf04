package scaleset

import (
	"encoding/json"
	"errors"
	"strings"

	"startline.dev/startline/pkg/events"
)

// maxEntryBytes keeps a message of 50 entries small enough for any Broker.
const maxEntryBytes = 16 << 10

// Message is one message of a set's queue.
type Message struct {
	ID int64
	// Statistics is nil if the message has none that can be read.
	Statistics *events.Statistics
	// Entries are the assignments, starts and ends of jobs, in order.
	Entries []events.Entry
	// Offers are the request ids of jobs that wait to be acquired.
	Offers []int64
	// Unreadable counts what had to be skipped.
	Unreadable int
}

// parseMessage needs only the message's id. A message that is not deleted blocks all behind it, so whatever else
// cannot be read is skipped; the statistics make up for a skipped entry.
func parseMessage(content []byte) (*Message, error) {
	var wire struct {
		ID         int64           `json:"messageId"`
		Statistics json.RawMessage `json:"statistics"`
		Body       json.RawMessage `json:"body"`
	}
	if err := decode(content, &wire); err != nil {
		return nil, err
	}
	if wire.ID == 0 && len(wire.Body) == 0 {
		return nil, nil
	} else if wire.ID == 0 {
		return nil, errors.New("GitHub sent a message with no id")
	}
	message := &Message{ID: wire.ID}
	if len(wire.Statistics) > 0 && json.Unmarshal(wire.Statistics, &message.Statistics) != nil {
		message.Statistics, message.Unreadable = nil, 1
	}
	var body string
	if len(wire.Body) > 0 && json.Unmarshal(wire.Body, &body) != nil {
		message.Unreadable++
	}
	message.readEntries(strings.TrimSpace(strings.TrimPrefix(body, "\ufeff")))
	return message, nil
}

// readEntries keeps those that come before a cut.
func (m *Message) readEntries(body string) {
	if body == "" {
		return
	}
	decoder := json.NewDecoder(strings.NewReader(body))
	if first, err := decoder.Token(); err != nil || first != json.Delim('[') {
		m.Unreadable++
		return
	}
	for decoder.More() {
		var raw json.RawMessage
		if decoder.Decode(&raw) != nil {
			m.Unreadable++
			return
		}
		var entry events.Entry
		switch err := json.Unmarshal(raw, &entry); {
		case err != nil || len(raw) > maxEntryBytes:
			m.Unreadable++
		case entry.Type == events.EntryAvailable:
			m.Offers = append(m.Offers, entry.RequestID)
		case entry.Type == events.EntryAssigned || entry.Type == events.EntryStarted || entry.Type == events.EntryCompleted:
			m.Entries = append(m.Entries, entry)
		}
	}
}
