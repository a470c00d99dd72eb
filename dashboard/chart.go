package dashboard

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// chart is drawn in an SVG viewBox of 1000 by 100, which the style sheet stretches.
type chart struct {
	Title string
	Lines []line
	// Top and Middle label the vertical axis, and Span is the length of the horizontal one.
	Top, Middle string
	Span        time.Duration
}

type line struct {
	// Class gives the colour. Points is the line, and Area the shape below it.
	Name, Class, Latest, Points, Area string
}

type series struct {
	name, class string
	value       func(sample) float64
}

func inRate(s sample) float64     { return s.in }
func outRate(s sample) float64    { return s.out }
func lengthOf(s sample) float64   { return float64(s.length) }
func readyCount(s sample) float64 { return float64(s.ready) }

// Charts returns the charts of the queue's own pages.
func (s *summary) Charts() []chart {
	history := s.counted.Value.history
	rated := slices.DeleteFunc(slices.Clone(history), func(s sample) bool { return !s.rated })
	return []chart{
		draw("Messages", history, series{"All", "all", lengthOf}, series{"Ready", "ready", readyCount}),
		draw("Per second", rated, series{"In", "in", inRate}, series{"Out", "out", outRate}),
	}
}

// Trend returns a small chart of the queue's length.
func (s *summary) Trend() chart {
	const points = 60
	history := s.counted.Value.history
	return draw("Length", history[max(0, len(history)-points):], series{"Length", "all", lengthOf})
}

// draw returns a chart with no lines until there are two samples.
func draw(title string, samples []sample, all ...series) chart {
	c := chart{Title: title}
	if len(samples) < 2 {
		return c
	}
	first, last := samples[0], samples[len(samples)-1]
	var highest float64
	for _, one := range all {
		for _, s := range samples {
			highest = max(highest, one.value(s))
		}
	}
	top := roundUp(highest)
	c.Top, c.Middle, c.Span = compact(top), compact(top/2), last.at.Sub(first.at)
	for _, one := range all {
		var points strings.Builder
		for _, s := range samples {
			fmt.Fprintf(&points, "%.0f,%.1f ", 1000*s.at.Sub(first.at).Seconds()/c.Span.Seconds(), 100-100*one.value(s)/top)
		}
		c.Lines = append(c.Lines, line{one.name, one.class, compact(one.value(last)), points.String(), points.String() + "1000,100 0,100"})
	}
	return c
}

// roundUp returns a round, even number that is at least n.
func roundUp(n float64) float64 {
	step := 2 * math.Pow(10, math.Floor(math.Log10(max(n, 2)/2)))
	return step * math.Ceil(max(n, 2)/step)
}
