package project

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/base/parallel"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/render"
)

// prepare issues any missing certificates in memory, and reads the secrets.
func (p *Project) prepare() error {
	reissued, err := p.State.Update(p.Cluster, p.Now)
	if err != nil {
		return err
	}
	p.reissued = append(p.reissued, reissued...)
	return p.Cluster.ReadSecrets(cluster.Secret.Read)
}

// eachConfig renders the nodes in parallel, and calls take with each node's index and config.
// It returns the problems of all nodes together, without duplicates.
func (p *Project) eachConfig(nodes []cluster.Node, needsUserData func(cluster.Node) bool, take func(int, render.Config) error) error {
	if err := p.prepare(); err != nil {
		return err
	}
	if err := p.checkBootable(nodes, needsUserData); err != nil {
		return err
	}
	renderer, err := render.New(p.Cluster, p.State)
	if err != nil {
		return err
	}
	found := make([]cluster.Problems, len(nodes))
	var refused atomic.Int64
	withoutUserData := make([]error, len(nodes))
	err = parallel.Each(len(nodes), func(i int) error {
		if refused.Load() >= strictyaml.MaxFindings {
			return nil
		}
		config, err := renderer.Node(nodes[i])
		if lacksUserData := err != nil && config.Data != nil; lacksUserData && !needsUserData(nodes[i]) {
			withoutUserData[i], err = err, nil
		}
		if problems, ok := errors.AsType[cluster.Problems](err); ok {
			found[i] = problems
			refused.Add(1)
		} else if err != nil {
			return fmt.Errorf("rendering %s: %w", nodes[i].Name, err)
		} else if refused.Load() == 0 {
			return take(i, config)
		}
		return nil
	})
	if refused.Load() == 0 {
		if first := cmp.Or(withoutUserData...); first != nil && err == nil {
			p.Warn("running machines need no user data, but no new one can boot until you fix this:\n%v", first)
		}
		return err
	}
	var all cluster.Problems
	seen := map[cluster.Problem]bool{}
	for _, problems := range found {
		for _, problem := range problems {
			if !seen[problem] && len(all) < strictyaml.MaxFindings {
				all, seen[problem] = append(all, problem), true
			}
		}
	}
	return all
}

// Every is the needsUserData of a command that makes user data.
func Every(cluster.Node) bool { return true }

// None is the needsUserData of a command that changes only running machines.
func None(cluster.Node) bool { return false }

// Configs returns the nodes' configs by name.
func (p *Project) Configs(nodes []cluster.Node, needsUserData func(cluster.Node) bool) (map[string]render.Config, error) {
	var mutex sync.Mutex
	configs := map[string]render.Config{}
	return configs, p.eachConfig(nodes, needsUserData, func(i int, config render.Config) error {
		mutex.Lock()
		defer mutex.Unlock()
		configs[nodes[i].Name] = config
		return nil
	})
}

// DryRender finds out whether a render would fail.
func (p *Project) DryRender(nodes []cluster.Node, needsUserData func(cluster.Node) bool) error {
	return p.eachConfig(nodes, needsUserData, func(int, render.Config) error { return nil })
}

func (p *Project) Describer() (*nodespec.Describer, error) {
	if err := p.prepare(); err != nil {
		return nil, err
	}
	return nodespec.NewDescriber(p.Cluster, p.State)
}
