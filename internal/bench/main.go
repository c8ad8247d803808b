//go:build linux

// Bench times whole runs of `bootsmith render`, beside the work that no renderer can skip.
//
//	go run ./internal/bench PROGRAM NODES...
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: bench PROGRAM NODES...")
	}
	fmt.Println("| Nodes | Format | Floor | First | Unchanged | Memory |\n|---|---|---|---|---|---|")
	for _, argument := range os.Args[2:] {
		nodes, err := strconv.Atoi(argument)
		if err == nil {
			err = errors.Join(report(os.Args[1], nodes, "fcos", "Ignition"), report(os.Args[1], nodes, "debian", "cloud-init"))
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}

type round struct {
	floor, first, unchanged time.Duration
	mebibytes               int64
}

// report prints the medians of three rounds, and the most memory of any. The largest clusters get one round.
func report(program string, nodes int, system, format string) error {
	var floors, firsts, unchangeds []time.Duration
	var memory int64
	for len(floors) == 0 || len(floors) < 3 && nodes <= 5000 {
		r, err := measure(program, nodes, system)
		if err != nil {
			return err
		}
		floors, firsts, unchangeds, memory = append(floors, r.floor), append(firsts, r.first), append(unchangeds, r.unchanged), max(memory, r.mebibytes)
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	floor, first, unchanged := median(floors), median(firsts), median(unchangeds)
	fmt.Printf("| %d | %s | %.3g s | %.3g s (%.1fx) | %.3g s (%.1fx) | %d MiB |\n", nodes, format, floor, first, first/floor, unchanged, unchanged/floor, memory)
	return nil
}

func measure(program string, nodes int, system string) (r round, err error) {
	dir, err := os.MkdirTemp("", "bootsmith-bench-")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	file := filepath.Join(dir, "cluster.yaml")
	if err := os.WriteFile(file, []byte(clusterOf(nodes, system)), 0o644); err != nil {
		return r, err
	}
	syscall.Sync() // so that no run pays for the last one's writes
	if r.floor, err = floor(dir, nodes); err != nil {
		return r, err
	}
	for _, took := range []*time.Duration{&r.first, &r.unchanged} {
		syscall.Sync()
		render, start := exec.Command(program, "render", "-f", file), time.Now()
		if out, err := render.CombinedOutput(); err != nil {
			return r, fmt.Errorf("%w: %s", err, out)
		}
		*took, r.mebibytes = time.Since(start), max(r.mebibytes, render.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
	}
	return r, nil
}

func clusterOf(nodes int, system string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "apiVersion: bootsmith/v1\nname: bench\nos: %s\nplatform: metal\nkubernetes: {version: 1.36.4}\n", system)
	text.WriteString("network: {pods: [100.64.0.0/10], nodeMask: 26}\nnodes:\n")
	for i := range nodes {
		role := "worker"
		if i < 3 {
			role = "control-plane"
		}
		fmt.Fprintf(&text, "  - {name: n%d, roles: [%s], address: 10.1.%d.%d, labels: {rack: r%d}}\n", i, role, i/250, i%250+1, i/40)
	}
	return text.String()
}
