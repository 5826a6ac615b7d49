// Package stats has the statistics that measuring, comparing and diagnosing share. They go by medians, so that
// one disturbed run does not move them.
package stats

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// Median returns the middle of values, or 0 if there are none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}

// MedianInterval gives the 95% confidence interval of the median. It assumes nothing of the values' distribution,
// and needs at least six of them.
func MedianInterval(values []float64) (low, high float64) {
	sample := benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
	summary := benchmath.AssumeNothing.Summary(sample, 0.95)
	return summary.Lo, summary.Hi
}

// Deviations gives each value's distance from the median of them all.
func Deviations(values []float64) []float64 {
	middle := Median(values)
	deviations := make([]float64, len(values))
	for i, value := range values {
		deviations[i] = math.Abs(value - middle)
	}
	return deviations
}

// Sigma estimates a standard deviation from absolute deviations, by their median. The Deviations of several
// samples may be pooled.
func Sigma(deviations []float64) float64 {
	// For normal noise, the median absolute deviation is 1/1.4826 of the standard deviation.
	return 1.4826 * Median(deviations)
}

// Spread estimates the standard deviation of values, by their median absolute deviation.
func Spread(values []float64) float64 { return Sigma(Deviations(values)) }

// TrimmedSpread estimates the standard deviation of values, less the eighth that lies furthest from their median. For
// few values it is steadier than Spread, but it reads low, so compare it only with another of its kind.
func TrimmedSpread(values []float64) float64 {
	deviations := Deviations(values)
	slices.Sort(deviations)
	var squares []float64
	for _, deviation := range deviations[:len(deviations)-len(deviations)/8] {
		squares = append(squares, deviation*deviation)
	}
	return math.Sqrt(Mean(squares))
}

// Mean returns the average of values, or 0 if there are none.
func Mean(values []float64) float64 {
	var mean float64
	for _, value := range values {
		mean += value / float64(len(values))
	}
	return mean
}

// MedianDeviation is the median absolute deviation of values, unscaled.
func MedianDeviation(values []float64) float64 { return Median(Deviations(values)) }

// SigmaOfGaps estimates a standard deviation from the distances between consecutive values. Unlike Spread, it is not
// inflated by a step or a drift in the values.
func SigmaOfGaps(gaps []float64) float64 {
	// For normal noise, the median distance between two values is 0.954 standard deviations.
	return Median(gaps) / 0.954
}
