package simulate

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestReadTrace(t *testing.T) {
	want := []Job{{Duration: 90 * time.Second}, {Arrival: time.Minute, Duration: 2500 * time.Millisecond}}
	for name, file := range map[string]string{
		"no header":                "0,90\n60,2.5",
		"units, out of order":      "1m,2.5s\n0s,1M 30S\n",
		"from a spreadsheet":       "\ufeff\"Note\",Duration ,ARRIVAL,\r\n\"a, b\",0:01:30,00:00:00,\r\n,,,\r\nc, 0:00:02.5, 0:01:00,\r\n",
		"old line ends, exponents": "0,9E+01\r60,2.5\r",
		"comments":                 "# last week\n\narrival,duration\n0,90\n# lunch\n60,2.5\n",
		"semicolons":               "sep=;\narrival;duration\n0;90\n60;2,5\n",
		"tabs, no header":          "0\t90\n60\t2.5\n",
		"a title":                  "Jobs, week 12\n\nArrival (s),Duration (s)\n0,90\n60,2.5\n",
		"UTF-16":                   "\xff\xfe" + strings.Join(strings.Split("0,90\n60,2.5\n", ""), "\x00") + "\x00",
		"timestamps, short zones":  "2026-01-05T01:01:00+0100,2.5\n2026-01-04 19:00:00-05,90\n",
		"timestamps since 1970":    "1767571200,90\n1767571260000,2.5\n",
		"timestamps of GitHub": "created_at,started_at,completed_at\n2026-01-05T00:00:00Z,2026-01-05T00:00:00Z,2026-01-05T00:01:30Z\n" +
			"2026-01-05 00:01 UTC,2026-01-05T00:01:00Z,2026-01-05T00:01:02.5Z\n2026-01-05T00:02:00Z,,\n",
		"timestamps": "2026-01-05T01:01:00+01:00,2.5\n2026-01-05 00:00:00,90\n",
	} {
		got, err := ReadTrace(name, strings.NewReader(file))
		if err != nil || !slices.Equal(got.Jobs, want) || got.Start.Equal(monday) != strings.HasPrefix(name, "timestamps") {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestABadTraceNamesItsLine(t *testing.T) {
	for file, want := range map[string]string{
		"arrival,duration\n":                     "no jobs",
		"arrival,duration\n\n0,1\n5,soon\n":      `line 4: duration "soon"`,
		"0,1\n-5,1\n":                            `line 2: arrival "-5"`,
		"0,1\n#N/A,1\n":                          `line 2: arrival "#N/A"`,
		"0,NaN\n":                                `line 1: duration "NaN"`,
		"0,1\n5\n":                               "line 2: a job needs",
		"0,1\n5,1,5\n":                           "line 2: 3 values for 2 columns",
		"0,1:30\n":                               `line 1: duration "1:30"`,
		"99999999,1\n":                           "up to a year",
		"when,length\n0,1\n":                     "line 1: expected two values, or a header with arrival and duration",
		"0;1.234\n":                              "thousands separator",
		"0,1\n2026-01-05T00:00:00Z,1\n":          "line 2: arrival \"2026-01-05T00:00:00Z\" mixes",
		"2026-01-05 00:00,1\n2028-01-05 00:00,1": "over a year",
		"0,1\n\"5,1\n":                           "line 2",
		"PK\x03\x04\x00":                         "UTF-8",
		strings.Repeat("0,1\n", maxJobs+1):       "line 1000001: a trace has at most 1000000 jobs",
	} {
		if _, err := ReadTrace("jobs.csv", strings.NewReader(file)); err == nil || !strings.HasPrefix(err.Error(), "jobs.csv: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", file, err, want)
		}
	}
}
