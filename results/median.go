package results

import "slices"

// MADToSigma turns a median absolute deviation into a standard deviation.
const MADToSigma = 1.4826

// Median returns the middle of values, or 0 if there are none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}
