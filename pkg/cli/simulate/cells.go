package simulate

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"startline.dev/startline/pkg/core/text"
)

var (
	errNoLength  = errors.New("is not a length from 0 to a year, such as 90, 1m30s or 0:01:30")
	errAmbiguous = errors.New("may have a decimal mark or a thousands separator; write it with no separator, or with another number of decimals")

	clockReading = regexp.MustCompile(`^([0-9]+):([0-5][0-9]):([0-5][0-9](?:\.[0-9]+)?)$`)
	threeDigits  = regexp.MustCompile(`^[1-9][0-9]{0,2}[.,][0-9]{3}$`)
	isoTime      = regexp.MustCompile(`^([0-9]{4})[-/]([0-9]{2})[-/]([0-9]{2})[T ]+([0-9]{1,2}:[0-9]{2})(:[0-9]{2}(?:[.,][0-9]+)?)? ?(Z|UTC|GMT|([+-][0-9]{2}):?([0-9]{2})?(?: [A-Z]{3,5})?)?$`)
)

// cells reads the values of a file with one separator.
type cells struct{ separator rune }

// length takes a decimal comma too, as the spreadsheets write it that put semicolons between values.
func (c cells) length(cell string) (time.Duration, error) {
	if (c.separator == ';' || strings.Contains(cell, ",")) && threeDigits.MatchString(cell) {
		return 0, errAmbiguous
	}
	cell = strings.Replace(cell, ",", ".", 1)
	if seconds, err := strconv.ParseFloat(cell, 64); err == nil {
		if seconds >= 0 && seconds <= maxSpan.Seconds() {
			return time.Duration(math.Round(seconds*1e6)) * time.Microsecond, nil
		}
		return 0, errNoLength
	}
	cell = strings.ReplaceAll(strings.ToLower(cell), " ", "")
	d, err := time.ParseDuration(clockReading.ReplaceAllString(cell, "${1}h${2}m${3}s"))
	if err != nil || d < 0 || d > maxSpan {
		return 0, errNoLength
	}
	return d, nil
}

// timestamp takes a time with no zone as UTC. A number is seconds or milliseconds since 1970, if that
// puts it between 2001 and 2286.
func (cells) timestamp(cell string) (time.Time, bool) {
	if at, err := time.Parse(time.RFC3339, cell); err == nil {
		return at, !at.IsZero()
	}
	if n, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64); err == nil {
		if n >= 1e12 {
			n /= 1000
		}
		// A spreadsheet's 1.77E+09 has lost the time of day.
		return time.UnixMilli(int64(math.Round(n * 1000))).UTC(), n >= 1e9 && n < 1e10 && !strings.ContainsAny(cell, "eE")
	}
	part := isoTime.FindStringSubmatch(strings.ToUpper(cell))
	if part == nil {
		return time.Time{}, false
	}
	seconds, zone := part[5], "Z"
	if seconds == "" {
		seconds = ":00"
	}
	if part[7] != "" {
		zone = fmt.Sprintf("%s:%02s", part[7], part[8])
	}
	at, err := time.Parse(time.RFC3339, fmt.Sprintf("%s-%s-%sT%05s%s%s", part[1], part[2], part[3], part[4], seconds, zone))
	return at, err == nil && !at.IsZero()
}

func quote(cell string) string { return fmt.Sprintf("%q", text.Truncate(cell, 60)) }
