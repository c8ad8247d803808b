package s3url

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Location{"s3://abc": {"abc", ""}, "S3://a.b-c/Prod/eu_1//": {"a.b-c", "Prod/eu_1"}} {
		got, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"abc/prod", "s3://", "s3://ABC", "s3://host:9000/a", "s3://k:s@abc", "s3://abc//a", "s3://abc/../a", "s3://abc/a b", "s3://abc/a\n"} {
		_, err := Parse(text)
		assert.Error(t, err, text)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("s3://bucket/prod/")
	f.Fuzz(func(t *testing.T, text string) {
		if location, err := Parse(text); err == nil {
			again, err := Parse(location.String())
			require.NoError(t, err)
			assert.Equal(t, location, again)
		}
	})
}
