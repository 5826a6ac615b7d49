package compare

import (
	"slices"

	"ncclbench/results/internal/curve"
	"ncclbench/results/lists"
)

// pairVersions gives a baseline to the new curves that have none only because a side holds several versions of NCCL.
// Each is set against every old curve that is like it but for the version, under a shape that names both.
func (a *alignment) pairVersions(old, now []*curve.Curve) (pairedOld, pairedNew []*curve.Curve) {
	oldIndex, newIndex := indexOf(old), indexOf(now)
	isPaired := map[*curve.Curve]bool{}
	for _, newCurve := range now {
		key, isTimed := a.keyOfAnyVersion(newCurve)
		if !isTimed || oldIndex[newCurve.Key] != nil {
			continue
		}
		for _, oldCurve := range old {
			if oldKey, isTimed := a.keyOfAnyVersion(oldCurve); !isTimed || oldKey != key {
				continue
			}
			both := key
			both.Shape = newCurve.Shape + " against " + oldCurve.Shape
			pairedOld = append(pairedOld, &curve.Curve{Key: both, Points: oldCurve.Points})
			pairedNew = append(pairedNew, &curve.Curve{Key: both, Points: newCurve.Points})
			isPaired[newCurve] = true
			isPaired[oldCurve] = newIndex[oldCurve.Key] == nil
		}
	}
	isLeft := func(c *curve.Curve) bool { return !isPaired[c] }
	return slices.Concat(lists.Filter(old, isLeft), pairedOld), slices.Concat(lists.Filter(now, isLeft), pairedNew)
}

// keyOfAnyVersion is the key that a curve would have if the version of NCCL shaped nothing.
func (a *alignment) keyOfAnyVersion(c *curve.Curve) (key curve.Key, isTimed bool) {
	key = c.Key
	for _, p := range c.Points {
		if len(p.Samples) > 0 {
			key.Shape = a.shapesOfAnyVersion[p.Samples[0].Run]
			return key, true
		}
	}
	return key, false
}
