// Package ops has bootsmith's commands, each as a short list of phases.
//
// A command is a function that takes a project.Folder and its own options. It prints nothing: it reports events as it
// runs, and returns a result. If it declines, the error is a refusal.Refusals. If cluster.yaml is wrong, the error is a
// cluster.Problems. Whatever it changes in a cluster, it hands to package rollout as a list of actions.
package ops
