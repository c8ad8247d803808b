package importer

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/artifact/download"
	"example.com/bootsmith/internal/base/strictyaml"
	"example.com/bootsmith/internal/importer/sourcetree"
	"example.com/bootsmith/internal/spec/profile"
	"example.com/bootsmith/pki"
	"example.com/bootsmith/render"
)

// Validation repeats because dropping one setting can invalidate another: endpoint.interface needs the virtual IP.
const maxValidationRounds = 4

// finish writes and validates the cluster.yaml. An invalid optional setting is dropped with a warning.
// Any other problem fails the import.
func (d *draft) finish() (Result, error) {
	if err := d.resolve(); err != nil {
		return Result{}, err
	}
	d.unread.report(&d.noteList)
	dropped := map[text]bool{}
	for round := 1; ; round++ {
		p := d.write(dropped)
		if p.Len() > strictyaml.MaxFileBytes {
			return Result{}, tooLarge(d.start)
		}
		c, err := cluster.Parse("cluster.yaml", []byte(p.String()))
		problems, _ := errors.AsType[cluster.Problems](err)
		if err == nil && d.pointer == nil && needsPointer(c) {
			d.addPointer(c)
			continue
		} else if err == nil {
			d.forwardWarnings(p, c.Warnings)
			return Result{p.String(), d.sorted(), len(d.nodes)}, nil
		}
		var refusals cluster.Problems
		for _, problem := range problems {
			from, message := p.originOf(problem.Line), p.withSourcePosition(problem.Message)
			// There is no cluster.yaml yet in which to overrule a check.
			problem.Fix, _, _ = strings.Cut(problem.Fix, " If this check is wrong for you")
			if dropped[from.value] = from.optional; from.optional && round < maxValidationRounds {
				d.warn(from.value.Place, "left behind: "+message, problem.Fix)
			} else {
				fix := problem.Fix + " Change the source to match, and import it again."
				refusals = append(refusals, from.value.Problem(message, fix))
			}
		}
		if len(refusals) > 0 {
			return Result{}, slices.Compact(refusals)
		}
	}
}

func tooLarge(at sourcetree.Place) error {
	return at.Refuse(fmt.Sprintf("the cluster.yaml would be larger than the limit of %d MiB", strictyaml.MaxFileBytes>>20), "Give the hosts fewer labels and taints.")
}

var lineReference = regexp.MustCompile(`on line (\d+)(, by \S+)?$`)

// withSourcePosition replaces a message's reference to a line of the generated YAML with that line's position in the source.
func (p *yamlWriter) withSourcePosition(message string) string {
	match := lineReference.FindStringSubmatchIndex(message)
	if match == nil {
		return message
	}
	line, _ := strconv.Atoi(message[match[2]:match[3]]) // the pattern matches only digits
	return message[:match[0]] + "at " + p.originOf(line).value.Place.String()
}

func (d *draft) forwardWarnings(p *yamlWriter, warnings cluster.Problems) {
	for _, warning := range warnings {
		if from := p.originOf(warning.Line); from.value != d.cni { // resolveCNI has already warned about the CNI
			d.warn(from.value.Place, warning.Message, warning.Fix)
		}
	}
}

func needsPointer(c *cluster.Cluster) bool {
	return profile.Platforms()[c.Platform].UserDataVisible || exceedsUserDataLimit(c)
}

// addPointer gives workers a pointer too only where space is short, so that they can join an adopted cluster with no bucket.
func (d *draft) addPointer(c *cluster.Cluster) {
	var systems []string
	for _, n := range c.Nodes {
		systems = append(systems, n.OS)
	}
	d.pointer = d.start.Text(profile.Platforms()[c.Platform].ExamplePointer(c.Name, systems...))
	cause := "a control plane's config is too large for the user data of " + c.Platform
	if !exceedsUserDataLimit(c) {
		cause = "whoever may view a machine on " + c.Platform + " can read its user data"
		d.pointerFor = d.start.Text("control-planes")
	}
	d.warn(d.start, cause+", so userData.pointer is set to an example", "Set userData.pointer to a URL that only your machines can read.")
}

// exceedsUserDataLimit reports whether a control plane or etcd config is too large for the
// platform's user data. It renders those configs with throwaway keys.
func exceedsUserDataLimit(c *cluster.Cluster) bool {
	// The margin allows for keys that compress differently. Above maxTrialNodes a config is
	// assumed to be too large, because it names every control plane.
	const margin, maxTrialNodes = 128, 50
	limit := profile.Platforms()[c.Platform].UserDataLimit
	if limit == 0 {
		return false
	}
	trial := *c
	trial.Pools, trial.UserData.Inline = nil, true
	trial.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n cluster.Node) bool { return !n.Has(cluster.RoleControlPlane) && !n.Has(cluster.RoleEtcd) })
	if len(trial.Nodes) > maxTrialNodes {
		return true
	}
	var state pki.State
	_, updateErr := state.Update(&trial, time.Now())
	// What is not known yet gets a stand-in of its size.
	_ = trial.ReadSecrets(func(s cluster.Secret) (string, error) { return s.Env, nil }) // a failure shows in render.New
	download.PinStandIns(&trial)
	renderer, err := render.New(&trial, &state)
	return updateErr == nil && err == nil && slices.ContainsFunc(trial.Nodes, func(n cluster.Node) bool {
		config, err := renderer.Node(n)
		return err != nil || len(config.UserData) > limit-margin && len(config.UserData) < len(config.Data)
	})
}
