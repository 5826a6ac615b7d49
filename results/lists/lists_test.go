package lists

import (
	"fmt"
	"testing"
)

func TestFilterAndPartitionKeepTheOrder(t *testing.T) {
	numbers := []int{3, 4, 1, 2, 5}
	isOdd := func(n int) bool { return n%2 == 1 }
	got := fmt.Sprint(Filter(numbers, isOdd), Partition(numbers, isOdd), numbers)
	if want := "[3 1 5] [[3 1 5] [4 2]] [3 4 1 2 5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
