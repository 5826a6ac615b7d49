package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ncclbench/results"
	"ncclbench/results/answer"
	"ncclbench/results/fleet"
	"ncclbench/results/fleet/check/internal/links"
	"ncclbench/results/units"
)

const (
	// topSizes is the factor below the largest size within which the best figure is the sweep's bandwidth.
	topSizes = 4
	// beyondDoubt is how many times under the floor a figure must be to fail, where something else could explain it.
	beyondDoubt = 3
	// Up to levelFrom bytes, a healthy curve may still be rising.
	levelFrom = 512 << 20
)

// checkBandwidths has a check for each sweep. A ring's figure is cleared where a tree would give more, if a collective
// that only runs on a ring shows the network of the same hosts to be whole.
func (q Question) checkBandwidths(sweeps []*sweep) []Check {
	checks := make([]Check, len(sweeps))
	hasWholeNetwork := map[string]bool{}
	for i, s := range sweeps {
		checks[i] = s.checkBandwidth(q.NICs)
		collective := s.run.Facts["collective"]
		isOnRing := collective == results.AllGather.Name || collective == results.ReduceScatter.Name
		if isOnRing && checks[i].outcome == answer.Held {
			hasWholeNetwork[machineKey(s.run)] = true
		}
	}
	for i, s := range sweeps {
		if s.isOnlyRing && (q.NetworkIsTested || hasWholeNetwork[machineKey(s.run)]) {
			evidence := checks[i].Evidence + "; another test shows that the network is whole"
			checks[i] = checks[i].settle(answer.Held, "%s", evidence).advise("")
		}
	}
	return checks
}

// checkBandwidth sets the figure of the largest sizes against what the links should give.
func (s *sweep) checkBandwidth(nics NICs) Check {
	c := s.newCheck(bandwidthQuestion)
	if why := WhyNoLink(s.run); why != "" {
		return c.settle(answer.NotAsked, "%s", why)
	}
	h := hardwareOf(s.run, nics)
	peak := s.peakFrom(0)
	expected, known := h.Expect(s.busBW(peak))
	if h.unknown != "" || !known {
		limits := "a profile or a file"
		if s.run.Kernel() != "" {
			limits = "a file" // the profiles are for NCCL's calls
		}
		return c.settle(answer.NotJudged, "%s", cmp.Or(h.unknown, h.whyNoModel())).
			advise("give --limits " + limits + `, which "ncclbench check --learn" writes from good runs`)
	}
	where := fmt.Sprintf("%s over %s", h.name, expected.Link)
	if !(s.busBW(peak) <= expected.Most) {
		s.isImpossible = true
		return c.settle(answer.NotJudged, "%s has %s, which is impossible for %s (line rate %.4g GB/s)",
			c.Collective, s.describe(peak), where, expected.Ceiling).
			advise("the log, or what is known of the links, is wrong")
	}

	top := s.peakFrom(s.largest().Size / topSizes)
	busBW := s.busBW(top)
	pass, fail := expected.Floors(s.busBytes(s.largest()))
	reaches := fmt.Sprintf("%s reaches %s", c.Collective, s.describe(top))
	healthy := fmt.Sprintf("healthy is about %.3g GB/s", expected.Healthy)
	if expected.Best > expected.Healthy {
		healthy = fmt.Sprintf("healthy is %.3g to %.3g GB/s, by the host's CPUs", expected.Healthy, expected.Best)
	}
	if s.largest().Size <= levelFrom {
		healthy = "with large messages, " + healthy
	}
	doubt := cmp.Or(h.doubt, s.doubtAt(s.largest().Size, h.Job))
	switch {
	case busBW >= pass:
		c = c.settle(answer.Held, "%s, normal for %s (the floor is %.3g GB/s)", reaches, where, pass)
		if busBW > expected.Ceiling && !h.IsPairwise() {
			c = c.settle(answer.Held, "%s, normal for %s; that is above a ring's ceiling of %.4g GB/s, as with %s",
				reaches, where, expected.Ceiling, h.Explanation())
		}
		s.dip = s.findDip(h, expected, busBW)
		return s.checkAssumptions(c, h, expected, top)
	case s.largest().Size < fleet.LargeFrom:
		return c.settle(answer.NotJudged, "%s stops at %s, too small to show the bandwidth",
			c.Collective, units.Bytes(s.largest().Size)).advise(s.advice.SweepFurther)
	case expected.NetworkUnknown:
		return s.withoutNICs(c, h, reaches)
	case busBW >= fail && expected.NeedsOldHost(busBW) && s.largest().Size >= fleet.BandwidthFrom:
		return c.settle(answer.NotJudged, "%s, which for %s is right only in an older host; %s", reaches, where, healthy).
			advise(expected.Advice)
	case busBW >= fail:
		return c.settle(answer.NotJudged, "%s, too small a size to tell for %s; %s", reaches, where, healthy).
			advise(s.advice.SweepFurther)
	case doubt != "" && busBW >= fail/beyondDoubt:
		return c.settle(answer.NotJudged, "%s, low for %s; %s", reaches, where, healthy).advise("but " + doubt)
	}
	s.isTooLow = true
	return c.settle(answer.Failed, "%s, too low for %s; %s", reaches, where, healthy).
		advise(cmp.Or(slowWayOf(s.run), expected.Advice))
}

// checkAssumptions takes back a pass whose figure a faster machine with a fault would give as well.
func (s *sweep) checkAssumptions(c Check, h hardware, expected links.Expectation, top fleet.Point) Check {
	reaches := fmt.Sprintf("%s reaches %s on %s", c.Collective, s.describe(top), h.name)
	mayUseTree := isAsPublished(s.run) && s.doubtOfRun() == "" &&
		s.run.Facts["NCCL_ALGO"] == "" && s.run.Facts["NCCL_NVLS_ENABLE"] != "0"
	switch {
	case expected.OnlyIf != "":
		return c.settle(answer.NotJudged, "%s, which is right only %s", reaches, expected.OnlyIf).advise(expected.Settle)
	case mayUseTree && s.busBW(top) < expected.TreeFloor(s.busBytes(s.largest())):
		s.isOnlyRing = true
		advice := "a tree on half of the network gives the same; check it together with an all_gather of the same hosts"
		if expected.NetworkUnknown {
			advice = s.advice.GiveNICs
		}
		return c.settle(answer.NotJudged, "%s, as a ring would; on two hosts a tree mostly gives about %.3g GB/s",
			reaches, expected.ByTree).advise(advice)
	}
	return c
}

// withoutNICs settles a figure that is lower than the GPUs allow, on a network of unknown rate.
func (s *sweep) withoutNICs(c Check, h hardware, reaches string) Check {
	if usesTCP(s.run) && hasRDMA(s.run) {
		return c.settle(answer.Failed, "%s over TCP, though the hosts have RDMA", reaches).advise(slowWayOf(s.run))
	}
	advice := s.advice.GiveNICs
	if slowWay := slowWayOf(s.run); slowWay != "" {
		advice += "; " + slowWay
	}
	return c.settle(answer.NotJudged, "%s on %s, and what is normal depends on the network", reaches, h.name).
		advise(advice)
}

// peakFrom gives the point with the most bandwidth, from a size up.
func (s *sweep) peakFrom(size int64) fleet.Point {
	first := slices.IndexFunc(s.best, func(p fleet.Point) bool { return p.Size >= size })
	return slices.MaxFunc(s.best[first:], func(a, b fleet.Point) int { return cmp.Compare(s.busBW(a), s.busBW(b)) })
}

// busBW is in GB/s. Where the log has rounded it to nothing or does not give it, it is worked out from the time.
func (s *sweep) busBW(p fleet.Point) float64 {
	collective, known := results.LookupCollective(s.run.Facts["collective"])
	if p.BusBW != 0 || !known || s.run.Number("ranks") == 0 {
		return float64(p.BusBW)
	}
	_, busBW := collective.Bandwidths(p.Size, float64(p.TimeUs)/1e6, s.run.Number("ranks"))
	return busBW
}

// busBytes is what one operation moves over the bus.
func (s *sweep) busBytes(p fleet.Point) float64 {
	return cmp.Or(s.busBW(p)*float64(p.TimeUs)*1e3, float64(p.Size))
}

func (s *sweep) describe(p fleet.Point) string {
	return units.Figure(s.busBW(p)) + " GB/s at " + units.Bytes(p.Size)
}

// doubtOfRun says what, other than a fault, could make all of the sweep slower than the published ones. It is empty if
// nothing.
func (s *sweep) doubtOfRun() string {
	facts := s.run.Facts
	switch collective := facts["collective"]; {
	case !slices.Contains(strings.Split(publishedTypes, ","), s.operation.Type),
		s.operation.Op != "" && s.operation.Op != "sum":
		return "the published figures are for sums of floating-point numbers"
	case facts["NCCL_ALGO"] != "" && !strings.EqualFold(facts["NCCL_ALGO"], "Ring"):
		return "NCCL_ALGO chose the algorithm"
	case cmp.Or(facts["beside"], "none") != "none":
		return "a load ran beside it"
	case collective == "", collective == results.AllToAllV.Name, collective == results.Hypercube.Name:
		return "no figure is published for this collective"
	}
	return ""
}

// doubtAt is doubtOfRun, and then the same for one size.
func (s *sweep) doubtAt(size int64, job links.Job) string {
	switch doubt := s.doubtOfRun(); {
	case doubt != "":
		return doubt
	case size < fleet.BandwidthFrom, job.IsPairwise() && size <= levelFrom:
		return "the size may be too small; " + s.advice.SweepFurther
	case s.isUnaligned(size):
		return "its buffers are not aligned to 16 bytes"
	}
	return ""
}

func (s *sweep) isUnaligned(size int64) bool {
	const alignment = 16 // bytes
	ranks := int64(max(1, s.run.Number("ranks")))
	hasOddBlocks := s.run.Facts["collective"] != results.AllReduce.Name && size%ranks == 0 && size/ranks%alignment != 0
	return hasOddBlocks || cmp.Or(s.run.Facts["unalign"], "0") != "0"
}
