package output

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDigesterAgreesWhateverCameBefore(t *testing.T) {
	var files [][]byte
	for _, size := range []int{0, 1, digestStep - 1, digestStep, digestStep + 1, 3 * digestStep} {
		for _, changed := range []int{0, digestStep - 1, digestStep, 2 * digestStep, 9 * digestStep} {
			file := bytes.Repeat([]byte("a"), size)
			if files = append(files, file); changed < size {
				file[changed]++
			}
		}
	}
	var d digester
	for _, first := range files {
		for _, second := range files {
			require.Equal(t, Digest(first), d.digest(first))
			require.Equal(t, Digest(second), d.digest(second))
		}
	}
}
