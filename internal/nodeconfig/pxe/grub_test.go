package pxe_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/nodeconfig/pxe"
)

func TestGRUBScriptKeepsArgumentsAsText(t *testing.T) {
	script, err := pxe.Machine{}.GRUBScript(pxe.Boot{
		Kernel: "http://[fd00::2]:8080/files/kernel", Initramfs: "http://10.0.0.2:8080/files/initramfs",
		Arguments: []string{"initrd=main", "url=data:;base64,e30=", "a=${root}#*", "b='; halt"},
	})
	require.NoError(t, err)
	assert.Equal(t, `if linux '(http,[fd00::2]:8080)/files/kernel' 'url=data:;base64,e30=' 'a=${root}#*' 'b='\''; halt'; then
  if initrd '(http,10.0.0.2:8080)/files/initramfs'; then boot; fi
fi
`, script)
}

func TestGRUBScriptCountsTheKernelsPathTowardsTheCommandLine(t *testing.T) {
	_, err := pxe.Machine{Name: "w1"}.GRUBScript(pxe.Boot{
		Kernel: "http://10.0.0.2/" + strings.Repeat("k", 150), Arguments: []string{strings.Repeat("a", 1900)},
	})
	assert.ErrorContains(t, err, "the kernel arguments of w1 take 2078 bytes")
}
