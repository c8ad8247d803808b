package cli

import (
	"context"
	"maps"
	"slices"

	"example.com/bootsmith/internal/keyring"
	"example.com/bootsmith/internal/live"
)

// markSeen records that the cluster runs, and what, so that later commands can refuse offline a release that it could not take.
func markSeen(state *keyring.State, survey live.Survey) {
	state.MarkRunning()
	if oldest, newest := survey.ControlPlaneVersions(); oldest != "" {
		state.RecordVersions(oldest, newest)
	}
}

// outdatedNodes has the newest revoked generation of each node for which the
// state knows no later one, as after `recover` or an old backup.
type outdatedNodes map[string]int

func (a *app) outdated(ctx context.Context, state *keyring.State, client *live.Client) (outdatedNodes, error) {
	revoked, err := client.Revoked(ctx)
	behind, known := outdatedNodes{}, state.Generations()
	for _, node := range slices.Sorted(maps.Keys(revoked)) {
		if newest := slices.Max(revoked[node]); known[node] <= newest {
			behind[node] = newest
			a.stderr.printf("%s: the cluster has revoked config %d, which the state did not know. Render again before you boot it.\n", node, newest)
		}
	}
	return behind, err
}

func (behind outdatedNodes) retire(state *keyring.State) {
	for node, revoked := range behind {
		state.RetireThrough(node, revoked)
	}
}

// catchUp comes before a node is retired, or its next config could be the one that is in use.
func (a *app) catchUp(ctx context.Context, state *keyring.State, client *live.Client) error {
	behind, err := a.outdated(ctx, state, client)
	behind.retire(state)
	return err
}
