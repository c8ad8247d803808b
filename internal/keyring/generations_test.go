package keyring_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/keyring"
	. "example.com/bootsmith/internal/testkit"
)

func TestRotatedGenerationsStayGoodUntilRetired(t *testing.T) {
	var state keyring.State
	_, err := state.Update(Load(t, Pair+"pools: [{name: p}]"), time.Now())
	require.NoError(t, err)
	for _, step := range []struct {
		do             func()
		oldest, newest int
	}{
		{func() { state.Rotate("p") }, 1, 2},
		{func() { state.Rotate("p") }, 1, 3},
		{func() { state.RetireThrough("p", 1) }, 2, 3},
		{func() { state.RetireThrough("p", 2) }, 3, 3},
		{func() { state.RetireThrough("p", 1) }, 3, 3},
		{func() { state.Rotate("p"); state.Retire("p") }, 5, 5},
		{func() { state.RetireThrough("p", 8) }, 9, 9},
	} {
		step.do()
		assert.Equal(t, []int{step.oldest, step.newest}, []int{state.Generations()["p"], state.Newest("p")})
	}
}
