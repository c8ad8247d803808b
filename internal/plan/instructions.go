package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/base/nodefiles"
	"example.com/bootsmith/internal/nodespec"
	"example.com/bootsmith/internal/spec/component"
)

// DownloadInput returns the input of download.sh, or nil if no file or unit changes.
func (c *Comparison) DownloadInput() []nodefiles.File {
	d := c.difference()
	if d.isEmpty() {
		return nil
	}
	var env nodefiles.Environment
	env.Set("DOWNLOADS", nodespec.Words(d.downloads...)...)
	env.Set("BIN_DIR", c.Spec.BinDir)
	input := []nodefiles.File{{Path: "download.env", Mode: 0o600, Content: env.String() + c.want[nodespec.ProxyEnv].Content}}
	// Before 1.32, kubeadm needs crictl to pull images.
	if target := c.Spec.Kubernetes; c.isControlPlane() && c.had.Kubernetes != target && kube.Minor(target) > 31 {
		input = append(input, nodefiles.File{Path: "pull.yaml", Mode: 0o600, Content: c.preflightConfig()})
	}
	return input
}

// Switches reports whether any file or unit changes.
func (c *Comparison) Switches() bool { return !c.difference().isEmpty() }

// HasConfig reports whether the node has the files of its config, whatever it has made from them.
func (c *Comparison) HasConfig() bool {
	return !slices.ContainsFunc(c.difference().paths(), c.want.Has)
}

// SwitchReboots reports whether the node reboots by itself, as a part of its switch.
func (c *Comparison) SwitchReboots() bool {
	d := c.difference()
	return !d.isEmpty() && c.effect(d).Reboot != ""
}

// NeedsKubeletCertificate reports whether SwitchInput must be given a client certificate for the kubelet.
func (c *Comparison) NeedsKubeletCertificate() bool { return c.difference().rekey.kubelet }

// SwitchInput returns the files that switch.sh works from, or nil if it has nothing to do. kubeletPair is a certificate
// and its key, or "".
func (c *Comparison) SwitchInput(kubeletPair string, trial Trial, now time.Time) []nodefiles.File {
	d := c.difference()
	if d.isEmpty() {
		return nil
	}
	e := c.effect(d)
	// An API server is stopped while its etcd is, so it must be started again.
	if e.Restarts.Has(component.Etcd) && c.isControlPlane() {
		e.Restarts.Insert(component.APIServer)
	}
	maps.Copy(d.put, d.incidental)
	for name := range e.Restarts {
		if file := c.derived[manifestOf(name)]; file.Path != "" && !d.put.Has(file.Path) {
			// A changed label makes the kubelet replace a static pod.
			label := fmt.Sprintf("\n  labels:\n    bootsmith/renewed: \"%d\"\n", now.Unix())
			file.Content = strings.Replace(file.Content, "\n  labels:\n", label, 1)
			d.put[file.Path] = file
		}
	}
	env := c.switchEnvironment(d, e)
	c.setProof(env, d, e, trial)
	c.setSSHKeys(env)
	c.setDisks(env)
	c.setSysctls(env, d)
	pairFile := ""
	if kubeletPair != "" {
		pairFile = nodespec.KubeletDir + "pki/kubelet-client-" + now.UTC().Format("2006-01-02-15-04-05") + ".pem"
		d.put[pairFile] = nodefiles.File{Mode: 0o600, Content: kubeletPair}
	}
	env.Set("KUBELET_CERTIFICATE", pairFile)
	files := []nodefiles.File{
		{Path: "plan.env", Mode: 0o600, Content: env.String()},
		{Path: "operations", Mode: 0o600, Content: c.operations(d)},
	}
	for _, path := range slices.Sorted(maps.Keys(d.put)) {
		files = append(files, nodefiles.File{Path: "new" + path, Mode: d.put[path].Mode, Content: d.put[path].Content})
	}
	return files
}

func (c *Comparison) operations(d difference) string {
	var lines strings.Builder
	had := c.inventory().Paths
	for _, path := range slices.Sorted(maps.Keys(d.put)) {
		isNewlyManaged := slices.Contains(c.Spec.Shared.Inventory.Paths, path) && !slices.Contains(had, path)
		if isNewlyManaged && c.has(nodefiles.InventoryPath) && !strings.Contains(path, "bootsmith") {
			fmt.Fprintln(&lines, "take", path)
		} else {
			fmt.Fprintln(&lines, "put", path)
		}
	}
	for _, path := range d.drop {
		fmt.Fprintln(&lines, "drop", path)
	}
	for _, path := range d.rekey.rewritten {
		fmt.Fprintln(&lines, "keep", path)
	}
	return lines.String()
}

func (c *Comparison) switchEnvironment(d difference, e nodespec.Effect) *nodefiles.Environment {
	env := new(nodefiles.Environment)
	env.Set("RENEW", d.rekey.renew...)
	env.Set("NODE", c.node.Name)
	env.Set("NODE_HOST", c.urlHost())
	env.Set("COMPONENTS", slices.DeleteFunc(slices.Clone(nodespec.StaticPods), func(pod string) bool { return !e.Restarts.Has(pod) })...)
	env.Set("UNITS_TO_ENABLE", d.enable...)
	env.Set("UNITS_TO_DISABLE", d.disable...)
	env.Set("UNITS_TO_MASK", d.mask...)
	env.Set("UNITS_TO_UNMASK", d.unmask...)
	env.Set("UNITS_TO_RESTART", slices.DeleteFunc(sets.List(e.Restarts), func(name string) bool {
		isUnit := strings.Contains(name, ".")
		return !isUnit || slices.Contains(d.drop, nodefiles.UnitDir+name) || slices.Contains(d.mask, name)
	})...)
	env.Set("UNITS_TO_START", slices.DeleteFunc(slices.Clone(d.enable), func(unit string) bool {
		return unit == "bootsmith-status.socket" || nodespec.IsMountUnit(unit)
	})...)
	_, tag, _ := strings.Cut(c.etcdContainer().Image, ":")
	etcd := kube.EtcdVersion(tag)
	env.SetFlag("ETCD_ONE_WAY", etcd != "" && !kube.EtcdFor(c.Spec.Kubernetes).Includes(etcd))
	env.SetFlag("RELOAD", e.Reload)
	env.SetFlag("PREPARE", e.Prepare)
	env.SetFlag("RESTART_KUBELET", e.Restarts.Has(component.Kubelet))
	env.SetFlag("RESTART_CONTAINERD", e.Restarts.Has(component.Containerd))
	env.SetFlag("RESET_CHECKPOINTS", c.resetsCheckpoints())
	env.SetFlag("REISSUE_CERTIFICATE", d.reissue)
	env.SetFlag("REKEY", c.hasRotatedKeys())
	env.SetFlag("REBOOT", e.Reboot != "")
	return env
}
