package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels.
const (
	chartWidth = 980
	plotLeft   = 470
	plotWidth  = 440
	plotTop    = 58
	lineHeight = 22
)

// SVG draws each ratio that has a target as a bar from 1x, on a logarithmic
// scale, with its spread and its target.
func (r Results) SVG() string {
	type bar struct {
		row string
		Ratio
		Spread
	}
	var bars []bar
	low, high := -1.0, 1.0 // the axis's ends, as powers of ten
	for _, row := range r.Rows {
		for _, ratio := range row.Ratios {
			if spread := row.spread(ratio); ratio.Target > 0 && spread.Min > 0 {
				bars = append(bars, bar{row.Name, ratio, spread})
				low = min(low, math.Floor(math.Log10(spread.Min)))
				high = max(high, math.Ceil(math.Log10(max(spread.Max, ratio.Target))))
			}
		}
	}
	x := func(ratio float64) float64 { return plotLeft + plotWidth*(math.Log10(ratio)-low)/(high-low) }
	bottom := plotTop + len(bars)*lineHeight

	var b strings.Builder
	draw := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	draw(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">`, chartWidth, bottom+12)
	draw(`<title>How many times as fast as its peer oneq is</title>`)
	draw(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	draw(`<text x="10" y="20">Times as fast as the peer: the median (bar), the spread (line) and the target (circle). An orange bar misses its target.</text>`)
	for power := low; power <= high; power++ {
		ratio := math.Pow(10, power)
		draw(`<path d="M%.1f %dV%d" stroke="#ccc"/>`, x(ratio), plotTop-4, bottom)
		draw(`<text x="%.1f" y="%d" text-anchor="middle">%sx</text>`, x(ratio), plotTop-10, number(ratio))
	}
	for i, bar := range bars {
		y := plotTop + i*lineHeight + lineHeight/2
		colour := "#4c9be8"
		if bar.Median < bar.Target {
			colour = "#f0a030"
		}
		draw(`<text x="10" y="%d">%s</text>`, y+4, html.EscapeString(bar.row))
		draw(`<text x="%d" y="%d" text-anchor="end" fill="#555">%s</text>`, plotLeft-10, y+4, html.EscapeString(bar.label()))
		draw(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="14"/>`, x(1), y, x(bar.Median), colour)
		draw(`<path d="M%.1f %dH%.1f" stroke="#000"/>`, x(bar.Min), y, x(bar.Max))
		draw(`<circle cx="%.1f" cy="%d" r="3" fill="#fff" stroke="#000"/>`, x(bar.Target), y)
		draw(`<text x="%d" y="%d" text-anchor="end">%sx</text>`, chartWidth-10, y+4, number(bar.Median))
	}
	draw(`</svg>`)
	return b.String()
}
