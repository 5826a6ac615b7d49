package locate

import (
	"slices"

	"ncclbench/results/lists"
)

const (
	// largestTournament is the most members of a group of which every pair is tested unasked.
	largestTournament = 16
	// nearRounds is how many neighbours each member of a larger group meets.
	nearRounds = 3
	// farRounds is how many times a network of unknown shape is loaded, before any retest.
	farRounds = 4
)

// A link is two members, the lower first.
type link struct{ a, b int }

func between(a, b int) link { return link{min(a, b), max(a, b)} }

func (l link) ends() []int { return []int{l.a, l.b} }

// other returns the end that is not m.
func (l link) other(m int) int { return l.a + l.b - m }

// A schedule gives the disjoint pairs of each round in a group, and then nil.
type schedule func(group []int, round int) []link

// tournament pairs every member with every other, by the circle method: the last place stays while the others turn.
// In an odd group the last place is empty, and the member that faces it rests.
func tournament(group []int, round int) []link {
	turning := len(group) - 1 + len(group)%2
	if round >= turning {
		return nil
	}
	var links []link
	if turning < len(group) {
		links = append(links, between(group[round], group[turning]))
	}
	for i := 1; i <= turning/2; i++ {
		links = append(links, between(group[(round+i)%turning], group[(round-i+turning)%turning]))
	}
	return links
}

// near pairs each member with those next to it in the group, which most likely share its switch.
func near(group []int, round int) []link {
	switch {
	case len(group) <= nearRounds+1:
		return tournament(group, round)
	case round == 0:
		return atDistance(group, 1)
	case round == 1:
		return atDistance(slices.Concat(group[1:], group[:1]), 1)
	case round == 2 && len(group)%2 == 1:
		// The first and the last member have each rested once already.
		return atDistance(slices.Concat(group[:1], group[2:]), 2)
	case round == 2:
		return atDistance(group, 2)
	}
	return nil
}

// far pairs the first half of a group with the second, so that nearly every pair leaves its leaf, wherever the leaves
// end. Each round turns the second half further, and there is no last round. One round stays within the halves, since
// the others could not tell a cut between them from oversubscription.
func far(group []int, round int) []link {
	if len(group)%2 == 1 {
		resting := round % len(group)
		group = slices.Concat(group[:resting], group[resting+1:])
	}
	half := len(group) / 2
	if round == farRounds-1 {
		return slices.Concat(atDistance(group[:half], half), atDistance(group[half:], half))
	}
	const turns = farRounds - 1
	turn := round % turns * half / turns
	var links []link
	for i := range half {
		links = append(links, between(group[i], group[half+(i+turn)%half]))
	}
	return links
}

// atDistance pairs members that are so many places apart, or as far apart as those that are left allow.
func atDistance(group []int, distance int) (links []link) {
	for len(group) > 1 {
		distance = min(distance, len(group)/2)
		for i := range distance {
			links = append(links, between(group[i], group[i+distance]))
		}
		group = group[2*distance:]
	}
	return links
}

// across pairs the members of two groups, as many as the smaller has. Each round starts further into both.
func across(first, second []int, round int) (links []link) {
	count := min(len(first), len(second))
	for i := range count {
		links = append(links, between(first[(round*count+i)%len(first)], second[(round*count+i)%len(second)]))
	}
	return links
}

// interleave takes a member of each group in turn.
func interleave(groups [][]int) (all []int) {
	for place := 0; len(groups) > 0; place++ {
		for _, group := range groups {
			all = append(all, group[place])
		}
		groups = lists.Filter(groups, func(group []int) bool { return len(group) > place+1 })
	}
	return all
}

// upTo lists the numbers from 0 to n-1.
func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
