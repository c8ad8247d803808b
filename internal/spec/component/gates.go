package component

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

type gateSetting struct {
	name string
	on   bool
	at   strictyaml.Path
}

type gates struct {
	subject
	set map[string]gateSetting
}

func (s subject) gateTable(t *Table) map[string]Gate {
	if s.name == Etcd {
		return t.EtcdGates
	}
	return t.Gates
}

func (cmd command) gateSettings() (settings []gateSetting) {
	for _, flag := range cmd.flags["feature-gates"] {
		for _, item := range flag.items() {
			name, value, _ := strings.Cut(item, "=")
			if name = strings.TrimSpace(name); cmd.name != Kubelet && cmd.name != Etcd {
				name = strings.TrimPrefix(strings.TrimPrefix(name, "kube:"), ":")
			}
			if on, err := strconv.ParseBool(strings.TrimSpace(value)); err == nil {
				settings = append(settings, gateSetting{name, on, flag.valueAt()})
			} else {
				cmd.report(Fatal, name, flag.valueAt(), fmt.Sprintf("the feature gate %s is not set to true or false", quote(name)), "Write the list as in A=true,B=false.")
			}
		}
	}
	return settings
}

func (cmd command) checkGateFlags() gates {
	if cmd.has("emulated-version") {
		// The component then has the feature gates of that older version, and none of these rules holds.
		return gates{cmd.subject, map[string]gateSetting{"AllBeta": {}}}
	}
	return cmd.checkGates(cmd.gateSettings())
}

// checkGates checks settings, of which the last for each feature gate counts.
func (s subject) checkGates(settings []gateSetting) gates {
	g := gates{s, map[string]gateSetting{}}
	for _, setting := range settings {
		g.set[setting.name] = setting
	}
	for _, name := range slices.Sorted(maps.Keys(g.set)) {
		switch setting, gate := g.set[name], s.gateTable(s.table())[name]; {
		case gate == "":
			s.requireListed(Fatal, "feature gate", name, setting.at, func(t *Table) []string { return slices.Sorted(maps.Keys(s.gateTable(t))) })
		case gate.isLocked() && gate.isOn() != setting.on:
			s.reportFromTable(Fatal, name, setting.at, fmt.Sprintf("the feature gate %s is %s in %s", name, gate, s.versioned()), "Remove it.")
			delete(g.set, name)
		}
	}
	if len(g.set) > 0 && s.name != Etcd {
		g.checkDependencies()
	}
	return g
}

// isOff reports whether a feature gate is certainly off. One that this version lacks has become a plain feature.
func (g gates) isOff(name string) bool {
	if setting, given := g.set[name]; given {
		return !setting.on
	}
	gate := g.gateTable(g.table())[name]
	return gate != "" && !gate.isOn() && !g.setsWholeStage()
}

func (g gates) isOn(name string) bool {
	if setting, given := g.set[name]; given {
		return setting.on
	}
	return g.gateTable(g.table())[name].isOn() && !g.setsWholeStage()
}

// The tables do not say which feature gates are alpha and which are beta.
func (g gates) setsWholeStage() bool {
	_, beta := g.set["AllBeta"]
	return beta || g.set["AllAlpha"].on
}

func (g gates) checkDependencies() {
	dependencies := g.table().GateDependencies
	for _, name := range slices.Sorted(maps.Keys(dependencies)) {
		for _, needed := range dependencies[name] {
			if !g.isOn(name) || !g.isOff(needed) {
				continue
			}
			cause, given := g.set[needed]
			if !given {
				cause = g.set[name]
			}
			g.reportFromTable(Fatal, cause.name, cause.at, fmt.Sprintf("in %s, the feature gate %s is on and depends on %s, which is off", g.versioned(), name, needed),
				fmt.Sprintf("Set %s=true, or %s=false.", needed, name))
		}
	}
}

func (g gates) require(gate, setting string, at strictyaml.Path) {
	if g.isOff(gate) {
		g.reportFromTable(Fatal, setting, at, fmt.Sprintf("%s needs the feature gate %s, which is off in %s", setting, gate, g.versioned()), "Turn that feature gate on, or remove this setting.")
	}
}
