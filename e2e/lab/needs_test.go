package lab

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/e2e/parts"
)

func TestOnlyListedPartsAreAllowed(t *testing.T) {
	allowed := allowances{
		Common: []string{parts.Ignition.Name()},
		ByTest: map[string][]string{t.Name(): {parts.Helm.Name()}, "TestOther": {parts.Chrony.Name()}},
	}
	check := func(t *testing.T) {
		assert.NoError(t, allowed.check(parts.Ignition))
		assert.NoError(t, allowed.check(parts.Helm))
		assert.ErrorContains(t, allowed.check(parts.Chrony), "TestOnlyListedPartsAreAllowed uses the part layer-chrony")
	}
	check(t)
	t.Run("in a step", check)
}

func TestBenchmarksShareTheirNeeds(t *testing.T) {
	frames := "e2e.TestMain(0x1)\n\tmain_test.go:1\nmain.main()\n\n" +
		"e2e.BenchmarkBoot(0x1)\n\tspeed_test.go:1\ntesting.(*B).runN(0x1)\n"
	assert.Equal(t, []string{"Benchmark", "Boot"}, testFrame.FindStringSubmatch(frames)[1:])
}
