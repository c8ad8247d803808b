package project

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/refusal"
)

func TestSecretsAreMaskedWhereANodeQuotesThem(t *testing.T) {
	p := &Project{Cluster: testkit.Load(t, testkit.Pair+"registries: {a.example.com: {username: a, password: tulip one}}\nfiles: [{path: /etc/a, secret: \"{\\n  first line\\n}\"}]\n")}
	err := p.WithoutSecrets(errors.New("saw tulip one, dHVsaXAgb25l, tulip%20one and {first line}"))
	assert.EqualError(t, err, "saw (masked), (masked), (masked) and {(masked)}")
	assert.Equal(t, refusal.RolledBack.For("w1", "saw (masked)"), p.WithoutSecrets(refusal.RolledBack.For("w1", "saw tulip one")))
}
