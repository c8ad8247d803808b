package pki_test

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/pki"
)

func Example() {
	c, err := cluster.Load("../examples/ha-metal/cluster.yaml")
	if err != nil {
		log.Fatal(err)
	}
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	state, err := pki.Open(dir, c)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := state.Update(c, time.Now()); err != nil {
		log.Fatal(err)
	}
	if err := state.Save(dir); err != nil {
		log.Fatal(err)
	}
	worker, err := state.Credentials(c.Nodes[3])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(slices.Sorted(maps.Keys(worker.Files)))
	_ = os.RemoveAll(dir) // a real one is kept, and backed up
	// Output:
	// [ca.crt enrol.crt enrol.key kubelet-server.crt kubelet-server.key]
}
