package scaling

import (
	"sync"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// localTime converts times to a zone's clock. Its readings are times in UTC with the local date and hour.
type localTime struct{ zone *time.Location }

// zones saves each count from parsing a zone's rules again.
var zones sync.Map

func readZone(name string, path *field.Path) (localTime, error) {
	if zone, known := zones.Load(name); known {
		return localTime{zone.(*time.Location)}, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return localTime{}, field.Invalid(path, name, "must be an IANA time zone, such as Europe/London")
	}
	zones.Store(name, zone)
	return localTime{zone}, nil
}

// read never goes back: while an hour is repeated in autumn the reading stands still, so that no
// window opens or closes twice.
func (c localTime) read(t time.Time) time.Time {
	if changed, _ := t.In(c.zone).ZoneBounds(); !changed.IsZero() {
		return latest(c.local(t), c.local(changed.Add(-time.Nanosecond)))
	}
	return c.local(t)
}

func (c localTime) local(t time.Time) time.Time {
	_, offset := t.In(c.zone).Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// when is the first moment after from at which the clock reaches a reading.
func (c localTime) when(reading, from time.Time) time.Time {
	for {
		at := from.Add(max(reading.Sub(c.local(from)), 0))
		_, change := from.In(c.zone).ZoneBounds()
		if !change.After(from) || at.Before(change) {
			return at.UTC()
		}
		from = change
	}
}
