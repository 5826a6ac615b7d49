package stats

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestSpreadIsTheStandardDeviationDespiteOutliers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []float64{1e6, 1e9}
	for range 5000 {
		values = append(values, 100+3*random.NormFloat64())
	}
	if got := Spread(values); math.Abs(got-3) > 0.15 {
		t.Errorf("the spread is %.2f, want about 3", got)
	}
}

func TestTrimmedSpreadLeavesOutAnEighth(t *testing.T) {
	if got := TrimmedSpread([]float64{8, 8, 8, 8, 12, 12, 12, 1e9}); math.Abs(got-2) > 1e-9 {
		t.Errorf("the spread is %g, want 2", got)
	}
}

func TestMedianIntervalLeavesItsInputInOrder(t *testing.T) {
	values := []float64{6, 5, 4, 3, 2, 1}
	low, high := MedianInterval(values)
	if low != 1 || high != 6 || values[0] != 6 {
		t.Errorf("got %g to %g, and the values %v; want 1 to 6, and the values as they were", low, high, values)
	}
}
