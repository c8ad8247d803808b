package cluster_test

import (
	"errors"
	"fmt"

	"example.com/bootsmith/cluster"
)

func Example() {
	_, err := cluster.Parse("cluster.yaml", []byte(`apiVersion: bootsmith/v1
name: demo
os: flatcar
platform: metal
kubernetes: {version: 1.36.4}
nodes:
  - {name: cp1, roles: [control-plane, worker], adress: 10.0.0.11}
`))
	problems, _ := errors.AsType[cluster.Problems](err)
	for _, problem := range problems {
		fmt.Printf("line %d: %s. %s\n", problem.Line, problem.Message, problem.Fix)
	}
	// Output:
	// line 7: unknown key "adress" in nodes[0]. Did you mean "address"?
}
