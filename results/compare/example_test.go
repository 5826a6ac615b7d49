package compare_test

import (
	"fmt"
	"log"

	"ncclbench/results"
	"ncclbench/results/compare"
)

func ExampleCompare() {
	// Real runs come from run.Sweep or ingest.Read.
	side := func(name string, timesUs ...float64) compare.Side {
		s := compare.Side{Name: name}
		for _, us := range timesUs {
			row := results.Row{Size: 1 << 20, Type: "float", Op: "sum", Root: -1, OutOfPlace: &results.Measurement{TimeUs: us}}
			s.Runs = append(s.Runs, &results.Run{Collective: "all_reduce", Rows: []results.Row{row}, End: &results.End{}})
		}
		return s
	}
	sides := []compare.Side{side("old", 20.1, 20.3, 19.9, 20.2, 20.4), side("new", 30.2, 29.8, 30.5, 30.1, 29.9)}
	comparison, err := compare.Compare(sides, compare.Options{Threshold: 0.05})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(comparison.Verdict)
	// Output: REGRESSION
}
