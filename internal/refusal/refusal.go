// Package refusal has the errors with which a command declines to go on, and the flags that override them.
package refusal

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Refusal is one reason to stop a command.
type Refusal struct {
	Reason Reason
	// Node is the node or pool that the refusal is about, if any.
	Node    string
	Problem string
	// Override is the flag that waives it, or "".
	Override Override
}

// Refusals is the error of a command that was stopped.
type Refusals []Refusal

func (r Refusals) Error() string {
	problems := make([]string, len(r))
	for i, refusal := range r {
		problems[i] = refusal.Problem
	}
	return strings.Join(problems, "\n")
}

// For returns a refusal about a node, or about none. Nothing overrides it.
func (reason Reason) For(node, format string, args ...any) Refusals {
	return Refusals{{Reason: reason, Node: node, Problem: fmt.Sprintf(format, args...)}}
}

// Join returns the refusals among the errors as one. An error of another kind takes their place, and none gives nil.
func Join(errs ...error) error {
	var all Refusals
	for _, err := range errs {
		refusals, refused := errors.AsType[Refusals](err)
		if err != nil && !refused {
			return err
		}
		all = append(all, refusals...)
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// NoAPIServer takes what each API server has answered.
func NoAPIServer(cause string) error {
	reason := APIUnreachable
	if strings.Contains(cause, "HTTP 401") || strings.Contains(cause, "unknown authority") {
		reason = OtherKeys
	}
	return reason.For("", "no API server is ready: %s", cause)
}

// Unless lets a flag waive the refusals.
func (r Refusals) Unless(override Override) Refusals {
	for i := range r {
		r[i].Override = override
	}
	return r
}

// An Override is the name of a flag that gives up one kind of safety.
type Override string

// The overrides. Force never waives what another one does.
const (
	Force         Override = "force"
	EvictBarePods Override = "evict-bare-pods"
	QuorumLoss    Override = "allow-quorum-loss"
	APIOutage     Override = "allow-api-outage"
	EtcdDataLoss  Override = "allow-etcd-data-loss"
	Prune         Override = "prune"
	Revert        Override = "allow-revert"
)

// Overrides has the flags that a command offers, and whether each was given.
type Overrides map[Override]*bool

// Split sorts refusals into those that stand and those that are waived. None that stands names a flag that is not offered.
func (o Overrides) Split(refusals Refusals) (standing, waived Refusals) {
	for _, refusal := range refusals {
		given, offered := o[refusal.Override]
		if !offered {
			refusal.Override = ""
		}
		if offered && *given {
			waived = append(waived, refusal)
		} else {
			standing = append(standing, refusal)
		}
	}
	// No flag is worth suggesting beside a refusal that none waives.
	final := slices.DeleteFunc(slices.Clone(standing), func(r Refusal) bool { return r.Override != "" })
	if len(final) > 0 {
		return final, waived
	}
	return standing, waived
}
