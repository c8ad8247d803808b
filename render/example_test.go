package render_test

import (
	"encoding/json"
	"fmt"
	"log"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

func Example() {
	c, err := cluster.Load("../examples/ha-metal/cluster.yaml")
	if err != nil {
		log.Fatal(err)
	}
	// For a real cluster, use pki.Open, and Save the state before any config leaves the program.
	var state pki.State
	if _, err := state.Update(c, time.Now()); err != nil {
		log.Fatal(err)
	}
	renderer, err := render.New(c, &state)
	if err != nil {
		log.Fatal(err)
	}
	for _, node := range c.Nodes[2:4] {
		config, err := renderer.Node(node)
		if err != nil {
			log.Fatal(err)
		}
		// Data is what the machine boots from. It holds the node's keys.
		fmt.Println(config.File, node.Roles, json.Valid(config.Data))
	}
	// Output:
	// cp3.ign [control-plane etcd] true
	// w1.ign [worker] true
}
