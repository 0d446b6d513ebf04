package simulate

import (
	"bytes"
	"fmt"
	"html"
	"math"

	"startline.dev/startline/pkg/core/text"
)

// The plot's layout, in pixels, and its colours.
const (
	plotWidth, left, right           = 800, 52, 24
	columns                          = plotWidth - left - right
	legendHeight, footerHeight       = 36, 16
	panelHeight, titleHeight         = 176, 26
	chartHeight                      = 120
	ink, faint, grid                 = "#1f2328", "#59636e", "#d8dee4"
	busyFill, queuedFill, runnerLine = "#b6d4f2", "#e8833a", "#0b4f9e"
)

// plot draws all panels to the same scales.
type plot struct {
	bytes.Buffer
	seconds   float64
	top, step int
}

// SVG plots runners against jobs, with one panel for each pool.
func (r Report) SVG() []byte {
	peak := 1
	for _, pool := range r.Pools {
		for _, s := range pool.Samples {
			peak = max(peak, s.Jobs(), s.Runners())
		}
	}
	p := &plot{seconds: r.Seconds, step: roundStep(peak)}
	p.top = (peak + p.step - 1) / p.step * p.step
	height := legendHeight + len(r.Pools)*panelHeight + footerHeight
	p.open("Runners against jobs over time", height)
	p.legend()
	for i, pool := range r.Pools {
		p.panel(pool, legendHeight+i*panelHeight+titleHeight+chartHeight)
	}
	p.label(left+columns/2, height-8, "middle", faint, "time since the start of the trace")
	p.line(`</svg>`)
	return p.Bytes()
}

func (p *plot) open(title string, height int) {
	p.line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" role="img">`, plotWidth, height)
	p.line(`<title>%s</title>`, title)
	p.line(`<rect width="%d" height="%d" fill="#fff"/>`, plotWidth, height)
}

func (p *plot) line(format string, args ...any) { p.WriteString(fmt.Sprintf(format, args...) + "\n") }

func (p *plot) label(x, y int, anchor, colour, words string) {
	p.line(`<text x="%d" y="%d" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, colour, html.EscapeString(text.Line(words)))
}

func (p *plot) legend() {
	for i, key := range []struct {
		colour, name string
		height       int
	}{{runnerLine, "runners", 2}, {busyFill, "running jobs", 12}, {queuedFill, "queued jobs", 12}} {
		x := left + 130*i
		p.line(`<rect x="%d" y="%d" width="18" height="%d" fill="%s"/>`, x, 18-key.height/2, key.height, key.colour)
		p.label(x+24, 22, "start", ink, key.name)
	}
}

// panel draws one pool, with zero at the height base.
func (p *plot) panel(pool Result, base int) {
	summary := fmt.Sprintf("p90 wait %s, %.0f idle runner-minutes", FormatSeconds(pool.WaitSeconds.P90), pool.IdleRunnerMinutes)
	if pool.Unserved > 0 {
		summary = fmt.Sprintf("%d jobs never served", pool.Unserved)
	}
	p.line(`<g font-weight="bold">`)
	p.label(left, base-chartHeight-9, "start", ink, text.Truncate(pool.Name, 48))
	p.line(`</g>`)
	p.label(left+columns, base-chartHeight-9, "end", faint, summary)
	p.axes(base)
	p.line(`<path d="%sV%dZ" fill="%s"/>`, p.outline(pool.Samples, Sample.Jobs, base), base, queuedFill)
	p.line(`<path d="%sV%dZ" fill="%s"/>`, p.outline(pool.Samples, func(s Sample) int { return int(s.Busy) }, base), base, busyFill)
	p.line(`<path d="%s" fill="none" stroke="%s" stroke-width="1.2"/>`, p.outline(pool.Samples, Sample.Runners, base), runnerLine)
}

func (p *plot) axes(base int) {
	for n := 0; n <= p.top; n += p.step {
		y := p.y(n, base)
		p.line(`<path d="M%d %dh%d" stroke="%s"/>`, left, y, columns, grid)
		p.label(left-6, y+4, "end", faint, fmt.Sprint(n))
	}
	unit, suffix := 60.0, "m"
	switch {
	case p.seconds > 4*86400:
		unit, suffix = 86400, "d"
	case p.seconds > 4*3600:
		unit, suffix = 3600, "h"
	}
	step := roundStep(int(p.seconds / unit / 2))
	for n := 0; float64(n)*unit <= p.seconds; n += step {
		x := left + p.column(float64(n)*unit)
		p.line(`<path d="M%d %dv4" stroke="%s"/>`, x, base, faint)
		p.label(x, base+17, "middle", faint, fmt.Sprint(n, suffix))
	}
}

func (p *plot) column(seconds float64) int { return int(math.Round(seconds / p.seconds * columns)) }

func (p *plot) y(n, base int) int {
	return base - int(math.Round(float64(n)*chartHeight/float64(p.top)))
}

// outline is a stepped path through each pixel's highest value, so that its size is bounded and no peak is lost.
func (p *plot) outline(samples []Sample, value func(Sample) int, base int) string {
	var highest [columns]int
	for i, s := range samples {
		from, to := min(p.column(s.At.Seconds()), columns-1), columns
		if i+1 < len(samples) {
			to = max(p.column(samples[i+1].At.Seconds()), from+1)
		}
		for x := from; x < to; x++ {
			highest[x] = max(highest[x], value(s))
		}
	}
	path, last := fmt.Appendf(nil, "M%d %d", left, base), base
	for x, n := range highest {
		if y := p.y(n, base); y != last {
			path, last = fmt.Appendf(path, "H%dV%d", left+x, y), y
		}
	}
	return string(fmt.Appendf(path, "H%d", left+columns))
}

// roundStep is the smallest of 1, 2, 5, 10, 20 and so on that reaches n in five steps.
func roundStep(n int) int {
	for scale := 1; ; scale *= 10 {
		for _, step := range []int{scale, 2 * scale, 5 * scale} {
			if 5*step >= n {
				return step
			}
		}
	}
}
