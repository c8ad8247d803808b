package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKubeconfigHintSuitsTheShell(t *testing.T) {
	assert.Equal(t, "(umask 077; b > kubeconfig)", saveKubeconfig("darwin", "b"))
	assert.Equal(t, "b > kubeconfig", saveKubeconfig("windows", "b"))
}
