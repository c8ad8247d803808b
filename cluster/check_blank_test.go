package cluster_test

import (
	"strings"
	"testing"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestSelectorWithNoEntriesIsRefused(t *testing.T) {
	const disk = Pair + "disks:\n  - device: /dev/sdb\n    path: /var/data\n    wipe: true\n"
	verdicts := map[string]verdict{
		"beside a key that selects": accepted(disk + "    roles:\n    nodes: [w1]\n"),
		"merged in":                 refused(disk+"    <<: {»nodes: }\n", "empty list of nodes"),
		"of the wrong kind":         refused(disk+"    nodes: »w1\n", "must be a list"),
	}
	for list, entry := range map[string]string{
		"disks":   disk,
		"files":   Pair + "files:\n  - path: /etc/a\n    content: a\n",
		"units":   Pair + "units:\n  - name: a.service\n",
		"patches": Pair + "patches:\n  - kubelet: {maxPods: 30}\n",
	} {
		for _, key := range []string{"roles", "nodes", "pools", "groups"} {
			for form, value := range map[string]string{"commented out": "\n      # - w1", "null": " null", "empty": " []"} {
				verdicts[list+" "+key+" "+form] = refused(entry+"    »"+key+":"+value+"\n", list+"[0] has an empty list of "+key)
			}
		}
	}
	checkVerdicts(t, verdicts)
}

func TestBlankKeyIsRefusedWhereItsDefaultDoesMore(t *testing.T) {
	const oidc = Pair + "oidc:\n  issuer: https://login.example.com\n  clientID: kubernetes\n"
	const grouped = Pair + "  - {name: w2, group: a, »disk: }\n"
	pointer := pairWith("metal", "gce") + "userData:\n  pointer: https://example.com/configs\n"
	checkVerdicts(t, map[string]verdict{
		"recipients":           refused(Pair+"secrets:\n  »recipients:\n    # - age1\n", "would not be encrypted"),
		"no recipients":        accepted(Pair + "secrets: {recipients: []}\n"),
		"claims":               refused(oidc+"  »requiredClaims:\n    # hd: example.com\n", "every user"),
		"no claims":            accepted(oidc + "  requiredClaims: {}\n"),
		"hardening":            refused(Pair+"»hardening: # cis\n", "would not be hardened"),
		"pointerFor":           refused(pointer+"  »pointerFor: # control-planes\n", "every node would get a pointer"),
		"the group's disk":     refused(grouped+"groups: [{name: a, disk: /dev/sda}]\n", `overwrite "/dev/sda"`),
		"a group with no disk": accepted(strings.Replace(grouped, "»", "", 1) + "groups: [{name: a}]\n"),
		"a list that adds":     accepted(Pair + "sshKeys:\n  # - ssh-ed25519\n"),
	})
}
