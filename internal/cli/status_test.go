package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/live"
)

// surveyOf has a stacked control plane for each letter: healthy or dead.
func surveyOf(states string) live.Survey {
	quorum := len(states)/2 + 1
	s := live.Survey{Etcd: live.Etcd{Quorum: quorum, HasQuorum: strings.Count(states, "h") >= quorum}}
	for _, state := range states {
		s.Etcd.Members = append(s.Etcd.Members, live.Member{Healthy: state == 'h'})
	}
	return s
}

func TestStatusEndsWithALineOfTheRunbook(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/dead-node.md")
	require.NoError(t, err)
	for _, test := range []struct {
		states   string
		apiReady bool
		want     string
	}{
		{"hhd", true, "etcd has a quorum"},
		{"hhd", false, "etcd has a quorum"},
		{"ddd", false, "etcd has NO quorum"},
		{"", false, "No etcd member answers"},
		{"ddd", true, "etcd is out of reach"},
		{"", true, "etcd is out of reach"},
	} {
		var out strings.Builder
		survey := surveyOf(test.states)
		survey.API.Ready = test.apiReady
		(&app{stdout: &printer{Writer: &out}}).printSurvey(survey)
		assert.Regexp(t, "\n\n"+test.want+".*\n$", out.String(), test)
		assert.Contains(t, string(runbook), "`"+test.want+"`")
	}
}

func TestSilentMemberIsNotCalledDown(t *testing.T) {
	var states []string
	for _, row := range memberRows(live.Etcd{Members: []live.Member{{}, {Learner: true}, {Version: "3.6.5"}, {Version: "3.6.5", Healthy: true}}}) {
		states = append(states, row[3])
	}
	assert.Equal(t, []string{"STATE", "no answer", "learner", "up, without a quorum", "healthy"}, states)
}
