package intake

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// MaxBodyBytes is GitHub's own limit for a webhook.
	MaxBodyBytes = 25 << 20
	// BodyBudget has room for the largest body, or for thousands of ordinary ones.
	BodyBudget = 128 << 20
	// maxValues is over ten times what a job with hundreds of steps has.
	maxValues = 50_000

	// These estimate what a request costs: its connection, the copies made while its body is
	// decoded, and the struct that one item of a JSON array can become.
	requestBytes = 16 << 10
	bodyCopies   = 4
	itemBytes    = 1 << 10
	fieldBytes   = 32
)

var (
	// ErrTooLarge means that no retry can succeed.
	ErrTooLarge = errors.New("too large")
	// ErrBusy means that other requests hold the memory.
	ErrBusy = errors.New("too many requests at once, or this one arrived too slowly")

	errTooLong = fmt.Errorf("%w: the body is over 25 MB", ErrTooLarge)
)

// ReadBody reads a body of at most limit bytes. The caller releases the claim, even after an error.
func (b *Budget) ReadBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, *Claim, error) {
	claim := b.claim(func() { stopReading(w, 0) })
	if r.ContentLength > limit {
		return nil, claim, errTooLong
	}
	var chunks [][]byte
	for total := int64(0); ; {
		// The buffer follows what has arrived, since a declared length costs its sender nothing.
		size := min(max(total, 4<<10), 256<<10)
		if !claim.resize(requestBytes + bodyCopies*(total+size)) {
			w.Header().Set("Connection", "close")
			return nil, claim, ErrBusy
		}
		chunk, err := fill(r.Body, make([]byte, size))
		chunks, total = append(chunks, chunk), total+int64(len(chunk))
		switch {
		case total > limit:
			return nil, claim, errTooLong
		case err == nil:
		case !claim.arrived():
			w.Header().Set("Connection", "close")
			return nil, claim, ErrBusy
		case errors.Is(err, io.EOF):
			return bytes.Join(chunks, nil), claim, nil
		default:
			return nil, claim, fmt.Errorf("the body could not be read: %w", err)
		}
	}
}

// fill differs from io.ReadFull in that it tells a body's end from a broken connection.
func fill(r io.Reader, buffer []byte) ([]byte, error) {
	filled := 0
	for filled < len(buffer) {
		n, err := r.Read(buffer[filled:])
		if filled += n; err != nil {
			return buffer[:filled], err
		}
	}
	return buffer, nil
}

// Decode runs decode, which parses the JSON in data, if there is room for the result. Afterwards the
// claim covers the result alone. A nil claim sets no limit.
func (c *Claim) Decode(data []byte, decode func() error) error {
	if c == nil {
		return decode()
	}
	items, fields := countValues(data)
	if items+fields > maxValues {
		return fmt.Errorf("%w: the JSON has over %d values", ErrTooLarge, maxValues)
	}
	result := requestBytes + int64(len(data)) + items*itemBytes + fields*fieldBytes
	if !c.resize(result + (bodyCopies-1)*int64(len(data))) {
		return ErrBusy
	}
	defer c.resize(result)
	return decode()
}

// countValues counts the items of arrays and the fields of objects. An empty one counts as an item.
func countValues(data []byte) (items, fields int64) {
	var values int64
	for i, inString := 0, false; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == ',' || c == '[' || c == '{':
			values++
		case c == ':':
			fields++
		}
	}
	return max(values-fields, 0), fields
}

// stopReading makes reads of the request's body fail after a delay.
func stopReading(w http.ResponseWriter, delay time.Duration) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(delay)) // Only a recorder has no deadline.
}
