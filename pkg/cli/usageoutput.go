package cli

import (
	"encoding/csv"
	"fmt"
	"html"
	"io"
	"strconv"
	"strings"

	"startline.dev/startline/pkg/core/text"
	"startline.dev/startline/pkg/core/usage"
)

func usageTitle(r usage.Report) string {
	return fmt.Sprintf("Usage by %s from %s to %s (UTC)", r.By, r.Since, r.Until)
}

// short keeps a number within six columns.
func short(n float64) string {
	switch {
	case n == 0:
		return "-"
	case n < 100:
		return fmt.Sprintf("%.2f", n)
	case n < 1e6:
		return fmt.Sprintf("%.0f", n)
	}
	return fmt.Sprintf("%.1fM", n/1e6)
}

// usageTable has room for only the sums of busy and idle CPU, memory and GPU time. The other formats keep them apart.
func usageTable(w io.Writer, r usage.Report) error {
	const nameWidth, layout = 22, "%7v%6v%7v%8v%8v%7v%8v%7v"
	p := newPage(w)
	p.paragraph(plain, "", faint, usageTitle(r)+", in hours")
	if len(r.Lines) == 0 {
		p.paragraph(plain, "", plain, "No runner ran on these days.")
		return p.flush()
	}
	table := func(header string, cells func(usage.Line) string) {
		p.blank()
		p.row(plain, strings.ToUpper(r.By), nameWidth, header)
		for _, line := range r.Lines {
			p.row(plain, line.Name, nameWidth, cells(line))
		}
		p.row(bold, r.Total.Name, nameWidth, cells(r.Total))
	}
	table(fmt.Sprintf(layout, "JOBS", "CUT", "WAIT", "BUSY", "IDLE", "CPU", "GIB", "GPU"), func(l usage.Line) string {
		wait := "-"
		if l.Jobs > 0 {
			wait = shortWait(l.MeanWaitSeconds)
		}
		return fmt.Sprintf(layout, l.Jobs, l.Interrupted, wait, short(l.Busy.Runner), short(l.Idle.Runner),
			short(l.Busy.CPU+l.Idle.CPU), short(l.Busy.MemoryGiB+l.Idle.MemoryGiB), short(l.Busy.GPU+l.Idle.GPU))
	})
	if r.Prices != nil {
		table(fmt.Sprintf("%14s%14s%14s", "BUSY COST", "IDLE COST", "COST"), func(l usage.Line) string {
			return fmt.Sprintf("%14.2f%14.2f%14.2f", *l.Busy.Cost, *l.Idle.Cost, *l.Busy.Cost+*l.Idle.Cost)
		})
	}
	p.blank()
	p.paragraph(plain, "", faint, "CUT counts interrupted jobs. WAIT is the mean time in the queue. CPU, GIB and GPU are what the pods requested, busy or idle.")
	return p.flush()
}

// usageCSV has no row for the total, so that a column can be summed.
func usageCSV(w io.Writer, r usage.Report) error {
	header := []string{r.By, "jobs", "interrupted", "mean_wait_seconds", "max_wait_seconds"}
	for _, state := range []string{"busy_", "idle_"} {
		header = append(header, state+"runner_hours", state+"cpu_hours", state+"memory_gib_hours", state+"gpu_hours")
		if r.Prices != nil {
			header = append(header, state+"cost")
		}
	}
	table := [][]string{header}
	for _, l := range r.Lines {
		numbers := []float64{float64(l.Jobs), float64(l.Interrupted), l.MeanWaitSeconds, l.MaxWaitSeconds}
		for _, hours := range []usage.Hours{l.Busy, l.Idle} {
			if numbers = append(numbers, hours.Runner, hours.CPU, hours.MemoryGiB, hours.GPU); hours.Cost != nil {
				numbers = append(numbers, *hours.Cost)
			}
		}
		row := []string{text.Cell(l.Name)}
		for _, n := range numbers {
			row = append(row, strconv.FormatFloat(n, 'f', -1, 64))
		}
		table = append(table, row)
	}
	return csv.NewWriter(w).WriteAll(table)
}

// bar is one line of the chart.
type bar struct {
	name       string
	busy, idle float64
}

// usageBars measures cost if there are prices, and else runner-hours. The smallest lines share the last bar.
func usageBars(r usage.Report) (bars []bar) {
	const most = 30
	for i, l := range r.Lines {
		b := bar{l.Name, l.Busy.Runner, l.Idle.Runner}
		if r.Prices != nil {
			b.busy, b.idle = *l.Busy.Cost, *l.Idle.Cost
		}
		if i < most || r.By == "day" {
			bars = append(bars, b)
		} else {
			last := &bars[most-1]
			*last = bar{fmt.Sprintf("(%d more)", i-most+2), last.busy + b.busy, last.idle + b.idle}
		}
	}
	return bars
}

func usageSVG(w io.Writer, r usage.Report) error {
	const width, left, span, top, step = 800, 280, 400, 64, 22
	const busyFill, idleFill = "#0b4f9e", "#e8833a"
	bars, unit, longest := usageBars(r), "runner-hours", 1e-9
	if r.Prices != nil {
		unit = "cost"
	}
	for _, b := range bars {
		longest = max(longest, b.busy+b.idle)
	}
	var svg strings.Builder
	line := func(format string, args ...any) { svg.WriteString(fmt.Sprintf(format, args...) + "\n") }
	label := func(x float64, y int, anchor, words string) {
		line(`<text x="%.1f" y="%d" text-anchor="%s" fill="#1f2328">%s</text>`, x, y, anchor, html.EscapeString(text.Line(words)))
	}
	box := func(x, length float64, y int, fill string) {
		line(`<rect x="%.1f" y="%d" width="%.1f" height="14" fill="%s"/>`, x, y-11, length, fill)
	}
	height := top + step*len(bars)
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" role="img">`, width, height)
	line(`<title>%s</title>`, html.EscapeString(usageTitle(r)))
	line(`<rect width="%d" height="%d" fill="#fff"/>`, width, height)
	label(left, 18, "start", usageTitle(r))
	for i, key := range [][2]string{{busyFill, "busy " + unit}, {idleFill, "idle " + unit}} {
		box(float64(left+160*i), 18, 40, key[0])
		label(float64(left+160*i+24), 40, "start", key[1])
	}
	for i, b := range bars {
		y, busy, idle := top+step*i+4, b.busy/longest*span, b.idle/longest*span
		label(left-8, y, "end", text.Truncate(b.name, 42))
		box(left, busy, y, busyFill)
		box(left+busy, idle, y, idleFill)
		label(left+busy+idle+6, y, "start", short(b.busy+b.idle))
	}
	line(`</svg>`)
	_, err := io.WriteString(w, svg.String())
	return err
}
