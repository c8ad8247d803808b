package plan

import (
	"maps"
	"slices"
	"strings"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/nodeconfig/kubeadm"
	"example.com/bootsmith/internal/nodespec"
)

// A kubelet reads its labels and taints only to create its Node. Metadata changes those of a Node that exists, so
// they are written for a later registration and restart nothing.

const kubeletFlags = nodespec.KubeletDir + "kubeadm-flags.env"

func isRegistrationFlag(name string) bool {
	return name == "node-labels" || name == "register-with-taints"
}

func runningArgs(args []kube.Arg) []kube.Arg {
	return slices.DeleteFunc(slices.Clone(args), func(arg kube.Arg) bool { return isRegistrationFlag(arg.Name) })
}

func runningFlags(text string) []string {
	words := slices.Sorted(strings.FieldsSeq(strings.ReplaceAll(text, `"`, " ")))
	return slices.DeleteFunc(words, func(word string) bool {
		name, _, _ := strings.Cut(strings.TrimPrefix(word, "--"), "=")
		return isRegistrationFlag(name)
	})
}

func runningConfig(config kubeadm.Document) string {
	return config.Section(without(slices.Sorted(maps.Keys(config.Fields)), []string{"registerWithTaints"})...)
}

// pathsWithEffect leaves out the kubelet's files that change only in what it registers with.
func (c *Comparison) pathsWithEffect(d difference) []string {
	return slices.DeleteFunc(d.paths(), func(file string) bool {
		if !c.has(file) || !d.put.Has(file) {
			return false
		}
		switch file {
		case kubeletFlags:
			return slices.Equal(runningFlags(c.text[file]), runningFlags(d.put[file].Content))
		case nodespec.KubeletDropIn:
			return runningConfig(c.had.Kubelet) == runningConfig(c.Spec.Kubelet)
		}
		return false
	})
}
