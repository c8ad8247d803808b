package cli_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	. "example.com/bootsmith/internal/dev/testkit"
)

func TestLaterMembersCallTheFoundersAndRemoveSaysUntilWhen(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		assert.NotContains(t, fileOnNode(t, s.file, "cp1", "/etc/bootsmith/node.env"), "FOUNDER_ADDRESSES")
		s.edit(Pair + "  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n  - {name: cp3, roles: [control-plane], address: 10.0.0.13}\n")
		s.ok("render")
		s.ok("verify")
		assert.Contains(t, fileOnNode(t, s.file, "cp2", "/etc/bootsmith/node.env"), `FOUNDER_ADDRESSES="10.0.0.11"`)
		s.provision("cp2", "cp3")
		s.ok("wait --timeout 30s")

		assert.NotContains(t, s.ok("remove cp3"), "second cluster", "its config could only ever join")
		assert.NotContains(t, s.ok("remove w1"), "second cluster")
		assert.Regexp(t, `until \d{4}-\d\d-\d\d, the first config of cp1 can bootstrap a second cluster`, s.ok("remove cp1"))
	})
}

func TestReplaceNamesTheOtherFoundersWhoseFirstConfigsCount(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair+"  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n  - {name: cp3, roles: [control-plane], address: 10.0.0.13}\n")
		s.kill("cp2")
		assert.Contains(t, s.ok("replace cp2"), "the first config of cp2, together with those of cp1 and cp3, can bootstrap")
	})
}

func TestRemoveWaitsUntilWorkersKnowANewControlPlane(t *testing.T) {
	InVirtualTime(t, func(t *testing.T) {
		s := runningSite(t, Pair)
		s.edit(Pair + "  - {name: cp2, roles: [control-plane], address: 10.0.0.12}\n")
		s.ok("render")
		s.fake.SetNodeAge(52 * time.Second)
		s.provision("cp2")
		assert.Regexp(t, `Waiting \ds, so that every worker learns of cp2`, s.ok("remove cp1"))
	})
}
