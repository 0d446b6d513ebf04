package cli

import (
	"encoding/csv"
	"encoding/xml"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/core/usage"
	"startline.dev/startline/pkg/events"
)

func usageOutput(t *testing.T, format string, flags usageFlags, workflow string) string {
	t.Helper()
	hours := func(n float64) events.Usage {
		return events.Usage{RunnerSeconds: n * 3600, CPUSeconds: n * 7200, MemoryGiBSeconds: n * 14400}
	}
	web := usage.Totals{Jobs: 10, Interrupted: 1, Waits: 8, WaitSeconds: 20, MaxWaitSeconds: 9, Busy: hours(3)}
	rows := []usage.Row{
		{Key: usage.Key{Day: "2026-02-01", Pool: "ci/linux", Repository: "acme/old"}, Totals: web},
		{Key: usage.Key{Day: "2026-03-01", Pool: "ci/linux", Repository: "acme/web", Workflow: workflow}, Totals: web},
		{Key: usage.Key{Day: "2026-03-02", Pool: "ci/linux", Repository: "acme/web", Workflow: workflow}, Totals: web},
		{Key: usage.Key{Day: "2026-03-02", Pool: "ci/linux", Repository: usage.Idle}, Totals: usage.Totals{Idle: hours(1.5)}},
	}
	query, err := flags.query(time.Date(2026, 3, 3, 12, 0, 0, 0, time.UTC))
	var out strings.Builder
	if err == nil {
		err = usageFormats[format](&out, query.Report(rows))
	}
	if err != nil {
		return err.Error()
	}
	return out.String()
}

func TestUsageTable(t *testing.T) {
	const want = `Usage by repository from 2026-02-24 to 2026-03-03 (UTC), in hours

REPOSITORY               JOBS   CUT   WAIT    BUSY    IDLE    CPU     GIB    GPU
acme/web                   20     2   2.5s    6.00       -  12.00   24.00      -
(idle)                      0     0      -       -    1.50   3.00    6.00      -
total                      20     2   2.5s    6.00    1.50  15.00   30.00      -

REPOSITORY                 BUSY COST     IDLE COST          COST
acme/web                        7.20          0.00          7.20
(idle)                          0.00          1.80          1.80
total                           7.20          1.80          9.00

CUT counts interrupted jobs. WAIT is the mean time in the queue. CPU, GIB and
GPU are what the pods requested, busy or idle.
`
	got := usageOutput(t, "table", usageFlags{since: "1w", by: "Repository", prices: []string{"cpu=0.5", "memory=0.05"}}, "CI")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNamesStayTextInASpreadsheetAndAChart(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", " @x": "' @x", "\t-2": "' -2", "a;+b": "a;'+b", "a-b": "a-b", "": "",
	} {
		if got := text.Cell(name); got != want {
			t.Errorf("%q became %q", name, got)
		}
	}
	const hostile = "<script>,\"\n;=cmd()\x1b"
	flags := usageFlags{since: "7d", by: "workflow"}
	table, err := csv.NewReader(strings.NewReader(usageOutput(t, "csv", flags, hostile))).ReadAll()
	if err != nil || len(table) != 3 || table[1][0] != `acme/web > <script>," ;'=cmd() ` || table[1][5] != "6" || table[2][9] != "1.5" {
		t.Errorf("got %q, %v", table, err)
	}
	var chart struct {
		Labels []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(usageOutput(t, "svg", flags, hostile)), &chart); err != nil || !strings.Contains(strings.Join(chart.Labels, ""), "<script>") {
		t.Errorf("got %q, %v", chart.Labels, err)
	}
}

func TestUsageNamesABadFlag(t *testing.T) {
	for want, flags := range map[string]usageFlags{
		"--since must":   {since: "last week", by: "pool"},
		`not "-1d"`:      {since: "-1d", by: "pool"},
		"before --since": {since: "1d", until: "2026-01-01", by: "pool"},
		"--by must":      {since: "1d", by: "team"},
		`not "cpu=NaN"`:  {since: "1d", by: "pool", prices: []string{"cpu=NaN"}},
		`not "disk=1"`:   {since: "1d", by: "pool", prices: []string{"disk=1"}},
	} {
		if got := usageOutput(t, "json", flags, "CI"); !strings.Contains(got, want) {
			t.Errorf("%+v gave %s", flags, got)
		}
	}
}
