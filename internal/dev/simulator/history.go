package simulator

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/bootsmith/internal/dev/testkit"
)

// An event names operators and nodes, and never a machine or a file of one run, so that it can run again in another world.
// If it no longer applies there, it does nothing.
type event func(w *world)

type setup struct {
	shape     string
	spec      spec
	operators int
	// unverified means that the API servers do not verify kubelets yet, as in a cluster of an older release.
	unverified bool
}

// A History is a cluster's life, and what came of it.
type History struct {
	Seed uint64
	// Violation is nil if the history has broken no rule.
	Violation *Violation
	Counts    Counts

	options Options
	setup   setup
	events  []event
	log     []string
}

// Options are the same for every history of a run.
type Options struct {
	Team Team
	// Rules matches the rules to check.
	Rules *regexp.Regexp
}

// Events is how many a history has, not counting an operator's follow-ups or the recovery.
const Events = 30

// Run makes up a history from a seed, and runs it.
func Run(t *testing.T, seed uint64, options Options) *History {
	random := dice{rand.New(rand.NewPCG(seed, 0))}
	h := &History{Seed: seed, options: options, setup: random.setup()}
	kinds := random.swarm()
	h.live(t, func(w *world) {
		for len(h.events) < Events && w.violation == nil {
			kind := weighted(random, kinds, func(k eventKind) int { return k.weight })
			if w.failuresInARow >= 3 && !random.oneIn(3) {
				kind.make = author.mend
			}
			next := kind.make(author{random, w})
			h.events = append(h.events, next...)
			w.perform(next...)
		}
	})
	return h
}

func (h *History) live(t *testing.T, play func(*world)) {
	testkit.AloneInVirtualTime(t, func(t *testing.T) {
		w := newWorld(t, h.setup, h.options)
		if play(w); w.violation == nil && w.Rules.MatchString(string(Recovery)) {
			w.recoverByAdvice()
		}
		h.Violation, h.Counts, h.log = w.violation, w.counts, w.log
		w.fake.Close()
		// An interrupted exec leaves goroutines of client-go behind, which would keep all this in memory.
		w.commands, w.commits, w.stashes = nil, nil, nil
	})
}

func (w *world) perform(events ...event) {
	for _, happen := range events {
		if w.violation == nil {
			happen(w)
		}
	}
}

// Shorten leaves out as many events as it can, while the history still breaks the same rule.
func (h *History) Shorten(t *testing.T) *History {
	shortest := h
	for size := len(h.events) / 2; size > 0; size /= 2 {
		for end := len(shortest.events); end > 0; end -= size {
			tried := &History{Seed: h.Seed, options: h.options, setup: h.setup}
			tried.events = slices.Concat(shortest.events[:max(end-size, 0)], shortest.events[end:])
			tried.live(t, func(w *world) { w.perform(tried.events...) })
			if tried.Violation != nil && tried.Violation.Rule == h.Violation.Rule {
				shortest = tried
			}
		}
	}
	return shortest
}

// String tells the history as the commands that were typed, and what happened between them.
func (h *History) String() string {
	var nodes []string
	for _, n := range h.setup.spec.nodes {
		nodes = append(nodes, n.name)
	}
	return fmt.Sprintf("Seed %d: %s (%s), Kubernetes %s, %d events\n%s",
		h.Seed, h.setup.shape, strings.Join(nodes, " "), h.setup.spec.version, len(h.events), strings.Join(h.log, "\n"))
}

type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func weighted[T any](d dice, choices []T, weight func(T) int) T {
	var tickets []int
	for i, choice := range choices {
		tickets = append(tickets, slices.Repeat([]int{i}, weight(choice))...)
	}
	return choices[pick(d, tickets...)]
}

func (d dice) setup() setup {
	s := weighted(d, shapes, func(s shape) int { return s.weight })
	made := setup{shape: s.name, spec: s.spec(pick(d, 1, 1, 2), pick(d, older, older, newest), d.oneIn(4)), operators: pick(d, 2, 2, 3)}
	// Only a pool's kubelets have no certificate in their config.
	if made.unverified = made.spec.pool && d.oneIn(2); made.unverified {
		made.shape += ", with kubelets that are not verified"
	}
	return made
}

// swarm leaves some kinds of event out of a history, and makes others frequent. With all of them in every history,
// the faults that need several of one kind would hardly ever occur.
func (d dice) swarm() []eventKind {
	kinds := slices.Clone(eventKinds)
	for i := range kinds {
		if !kinds[i].always {
			kinds[i].weight *= pick(d, 0, 0, 1, 1, 3)
		}
	}
	return kinds
}
