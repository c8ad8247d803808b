package cluster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/dev/testkit"
	"example.com/bootsmith/internal/spec/profile"
)

func TestMetadataBlockIsRefusedWhereNoNodeWouldGetIt(t *testing.T) {
	for name, platform := range profile.Platforms() {
		text := strings.Replace(testkit.Pair, "metal", name, 1)
		_, err := cluster.Load(testkit.Write(t, text))
		assert.NoError(t, err, name)

		_, err = cluster.Load(testkit.Write(t, text+"cloud: {podMetadataAccess: false}\n"))
		if len(platform.MetadataAddresses) > 0 {
			assert.NoError(t, err, name)
		} else {
			assert.Regexp(t, `cluster.yaml:9:\d+: bootsmith knows no metadata service on the platform `+name+`.*\n  Set platform`, err)
		}
	}
}
