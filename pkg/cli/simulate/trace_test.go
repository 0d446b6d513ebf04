package simulate

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestReadTrace(t *testing.T) {
	want := []Job{{0, 90 * time.Second}, {time.Minute, 2500 * time.Millisecond}}
	for name, file := range map[string]string{
		"no header":                "0,90\n60,2.5",
		"units, out of order":      "1m,2.5s\n0s,1M 30S\n",
		"from a spreadsheet":       "\ufeff\"Job\",Duration ,ARRIVAL,\r\n\"a, b\",0:01:30,00:00:00,\r\n,,,\r\nc, 0:00:02.5, 0:01:00,\r\n",
		"old line ends, exponents": "0,9E+01\r60,2.5\r",
		"comments":                 "# last week\n\narrival,duration\n0,90\n# lunch\n60,2.5\n",
		"timestamps":               "2026-01-05T01:01:00+01:00,2.5\n2026-01-05 00:00:00,90\n",
	} {
		got, err := ReadTrace(name, strings.NewReader(file))
		if err != nil || !slices.Equal(got.Jobs, want) || got.Start.Equal(monday) != (name == "timestamps") {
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
		"1767571200,1\n":                         "up to a year",
		"arrival;duration\n":                     "line 1: expected the header arrival,duration or two values, with a comma",
		"0,1\n2026-01-05T00:00:00Z,1\n":          "line 2: arrival \"2026-01-05T00:00:00Z\" mixes",
		"2026-01-05 00:00,1\n2028-01-05 00:00,1": "over a year",
		"0,1\n\"5,1\n":                           "line 2",
		"\xff\xfe0\x00":                          "UTF-8",
		strings.Repeat("0,1\n", maxJobs+1):       "line 100001: a trace has at most 100000 jobs",
	} {
		if _, err := ReadTrace("jobs.csv", strings.NewReader(file)); err == nil || !strings.HasPrefix(err.Error(), "jobs.csv: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", file, err, want)
		}
	}
}
