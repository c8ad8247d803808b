// Bootsmith turns one cluster.yaml into the first-boot configs of a Kubernetes cluster.
package main

import (
	"os"

	"example.com/bootsmith/internal/cli"
)

func main() { os.Exit(cli.Run(os.Args[1:], os.Stdout, os.Stderr)) }
