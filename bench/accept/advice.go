package accept

import (
	"strings"

	"ncclbench/results/acceptance"
	"ncclbench/results/answer"
	"ncclbench/results/fleet/check"
)

// adviceOfCheck replaces the advice of check that names flags which accept lacks.
var adviceOfCheck = check.Advice{
	GiveNICs:      "give the NICs of a host, as in --expect nics=8x400",
	SweepFurther:  "sweep to larger sizes, as with -e 8G",
	RunLikeOthers: "start as many ranks on it as on the others",
}

// againstNoise does so for locate.
const againstNoise = "try a quieter machine"

// resultOfClaim parts the evidence of a claim of check's or locate's into the reason and the advice that follows it.
func resultOfClaim(claim answer.Claim) acceptance.Result {
	reason, advice, _ := strings.Cut(claim.Evidence, "; ")
	return acceptance.Result{Outcome: claim.Outcome, Reason: reason, Advice: advice}
}
