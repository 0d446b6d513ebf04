package simulate

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// The layout of the plot of advice, in pixels.
const curveLeft, curveTop, curveWidth, curveHeight = 64, 44, 700, 280

// SVG plots the mean wait against idle time, with a line for each kind of standby.
func (a Advice) SVG() []byte {
	mostIdle, longest := 1.0, max(a.WantedWaitSeconds, 1)
	for _, t := range slices.Concat(a.Fixed.Trials, a.Forecast.Trials) {
		mostIdle, longest = max(mostIdle, t.IdleRunnerMinutes), max(longest, t.WaitSeconds.Mean)
	}
	const bottom = curveTop + curveHeight
	x := func(idle float64) int { return curveLeft + int(math.Round(idle/mostIdle*curveWidth)) }
	y := func(wait float64) int { return bottom - int(math.Round(wait/longest*curveHeight)) }

	p := &plot{}
	p.open("Mean wait against idle runner time", bottom+48)
	for wait, step := 0, roundStep(int(longest)); float64(wait) <= longest; wait += step {
		p.line(`<path d="M%d %dh%d" stroke="%s"/>`, curveLeft, y(float64(wait)), curveWidth, grid)
		p.label(curveLeft-6, y(float64(wait))+4, "end", faint, FormatSeconds(float64(wait)))
	}
	for idle, step := 0, roundStep(int(mostIdle/2)); float64(idle) <= mostIdle; idle += step {
		p.line(`<path d="M%d %dv4" stroke="%s"/>`, x(float64(idle)), bottom, faint)
		p.label(x(float64(idle)), bottom+17, "middle", faint, fmt.Sprint(idle))
	}
	p.label(8, 22, "start", faint, "mean wait")
	p.label(curveLeft+curveWidth/2, bottom+38, "middle", faint, "idle runner-minutes")
	p.line(`<path d="M%d %dh%d" stroke="%s" stroke-dasharray="4"/>`, curveLeft, y(a.WantedWaitSeconds), curveWidth, faint)
	p.label(curveLeft+curveWidth, y(a.WantedWaitSeconds)-5, "end", faint, "wanted wait")
	for i, c := range []struct {
		Curve
		colour, name, setting string
	}{{a.Fixed, queuedFill, "fixed standby", "minRunners"}, {a.Forecast, runnerLine, "forecast", "price"}} {
		p.line(`<rect x="%d" y="17" width="18" height="2" fill="%s"/>`, 130+140*i, c.colour)
		p.label(154+140*i, 22, "start", ink, c.name)
		var points []string
		for _, t := range c.Trials {
			points = append(points, fmt.Sprint(x(t.IdleRunnerMinutes), ",", y(t.WaitSeconds.Mean)))
			p.line(`<circle cx="%d" cy="%d" r="3" fill="%s"/>`, x(t.IdleRunnerMinutes), y(t.WaitSeconds.Mean), c.colour)
		}
		p.line(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/>`, strings.Join(points, " "), c.colour)
		if t := c.Best; t != nil {
			p.label(max(x(t.IdleRunnerMinutes)-4, curveLeft+90), y(t.WaitSeconds.Mean)+16, "end", c.colour, fmt.Sprint(c.setting, ": ", t.Value))
		}
	}
	p.line(`</svg>`)
	return p.Bytes()
}
