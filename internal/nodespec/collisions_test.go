package nodespec

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// collide reports whether two claims collide. It is the simple rule that collidingClaims must agree with.
func collide(earlier, later claim) bool {
	if earlier.path == later.path {
		return earlier.dir != later.dir || !later.mergeable || earlier.origin == nil && !earlier.mergeable
	}
	inside := func(outer, inner claim) bool { return !outer.dir && strings.HasPrefix(inner.path, outer.path+"/") }
	return inside(earlier, later) || inside(later, earlier)
}

func TestCollidingClaimsAgreesWithComparingEveryPair(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		claims := make([]claim, 8)
		var want, got [][2]claim
		for i := range claims {
			claims[i] = claim{path: rapid.StringMatching(`(/(a|ab)){1,3}`).Draw(t, "path"), dir: rapid.Bool().Draw(t, "dir"), mergeable: rapid.Bool().Draw(t, "layer")}
			if rapid.Bool().Draw(t, "the user's") {
				claims[i].origin = []any{i}
			}
			if first := slices.IndexFunc(claims[:i], func(earlier claim) bool { return collide(earlier, claims[i]) }); first >= 0 {
				want = append(want, [2]claim{claims[i], claims[first]})
			}
		}
		for later, earlier := range collidingClaims(claims) {
			got = append(got, [2]claim{later, earlier})
		}
		require.Equal(t, want, got)
	})
}
