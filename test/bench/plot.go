package main

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// plot holds the last burst of each size: when each of its pods came.
type plot map[int][]time.Duration

func (p *plot) add(t timing) {
	if *p == nil {
		*p = plot{}
	}
	if len(t.pods) > 0 {
		(*p)[len(t.pods)] = t.pods
	}
}

const (
	panelWidth, panelHeight = 300.0, 220.0
	panelMargin             = 55.0
)

var colours = []string{"#d55e00", "#009e73", "#0072b2", "#cc79a7"}

// svg draws two panels: the first 400 pods of every burst, and all of them.
func (p plot) svg() []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="sans-serif" font-size="12">`+"\n",
		2*(panelWidth+panelMargin)+25, panelHeight+2*panelMargin)
	out.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	p.panel(&out, panelMargin, 400, "The first 400 pods")
	p.panel(&out, 2*panelMargin+panelWidth, math.MaxInt, "All pods")
	out.WriteString("</svg>\n")
	return out.Bytes()
}

func (p plot) panel(out *bytes.Buffer, left float64, limit int, title string) {
	sizes := slices.Sorted(maps.Keys(p))
	seconds, pods := 1.0, 1
	for _, size := range sizes {
		pods = max(pods, min(size, limit))
		seconds = max(seconds, math.Ceil(p[size][min(size, limit)-1].Seconds()/4)*4)
	}
	fmt.Fprintf(out, `<g transform="translate(%.0f %.0f)"><text y="-15" font-weight="bold">%s</text>`+"\n", left, panelMargin, title)
	for tick := range 5 {
		share := float64(tick) / 4
		fmt.Fprintf(out, `<path d="M0 %.0fh%.0f" stroke="#ddd"/><text x="-6" y="%.0f" text-anchor="end">%.0f</text><text x="%.0f" y="%.0f" text-anchor="middle">%g s</text>`+"\n",
			panelHeight*(1-share), panelWidth, panelHeight*(1-share)+4, share*float64(pods), share*panelWidth, panelHeight+18, share*seconds)
	}
	for i, size := range slices.Backward(sizes) {
		colour, shown := colours[i%len(colours)], min(size, limit)
		fmt.Fprintf(out, `<text x="8" y="%d" fill="%s">%d jobs</text><polyline fill="none" stroke-width="2" stroke="%[2]s" points="0,%.0[4]f`, 16*(len(sizes)-i), colour, size, panelHeight)
		for n := shown % max(shown/100, 1); n <= shown; n += max(shown/100, 1) {
			if n > 0 {
				fmt.Fprintf(out, " %.1f,%.1f", p[size][n-1].Seconds()/seconds*panelWidth, panelHeight*(1-float64(n)/float64(pods)))
			}
		}
		out.WriteString(`"/>` + "\n")
	}
	out.WriteString("</g>\n")
}
