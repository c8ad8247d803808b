// Package simulator runs random histories of a cluster's life: the real commands, against the fake cluster, in virtual time.
//
// A history is a list of events. Each is something that an operator does (commands.go, edits.go, traps.go) or that
// happens to the machines (faults.go). The checks (effects.go, outcomes.go) are the safety rules of docs/guards.md. They
// read the fake's own truth and the operators' files, and use no code of the planner or the gate. When the events end, an
// operator must reach a healthy cluster by doing what the messages say (recovery.go, advice.go).
//
// A new command or fault needs a row in eventKinds, and a new refusal needs one in advice.
package simulator
