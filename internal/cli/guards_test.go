package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"example.com/bootsmith/cluster"
	"example.com/bootsmith/internal/live"
)

// surveyOf has a stacked control plane for each letter: healthy, dead or a learner. They are named from cp0.
func surveyOf(states string) live.Survey {
	quorum := (len(states)-strings.Count(states, "l"))/2 + 1
	s := live.Survey{API: live.API{Ready: true}, Etcd: live.Etcd{Quorum: quorum, HasQuorum: strings.Count(states, "h") >= quorum}}
	for i, state := range states {
		name := fmt.Sprint("cp", i)
		s.Nodes = append(s.Nodes, live.Node{Name: name, Listed: true, Ready: state == 'h', Roles: []cluster.Role{cluster.RoleControlPlane, cluster.RoleEtcd}})
		s.Etcd.Members = append(s.Etcd.Members, live.Member{Name: name, Healthy: state == 'h', Learner: state == 'l'})
	}
	return s
}

func TestGuardsOnTheFirstMember(t *testing.T) {
	for _, test := range []struct {
		states          string
		force           bool
		replace, remove string // part of the refusal, if there is one
	}{
		{"dhh", false, "", ""},
		{"hhh", false, "is healthy", ""},
		{"hhh", true, "", ""},
		{"hdh", false, "1 healthy member and need 2", "1 healthy member and need 2"},
		{"hdh", true, "", ""},
		{"ddh", false, "cannot tell", "cannot tell"},
		{"hh", false, "1 healthy member and need 2", ""},
		{"lh", false, "", ""},
		{"hl", true, "only etcd member", "only etcd member"},
		{"h", true, "only etcd member", "no control plane other than cp0"},
		{"ddhhh", false, "", ""},
		{"hddhh", false, "2 healthy members and need 3", "2 healthy members and need 3"},
	} {
		survey := surveyOf(test.states)
		for _, result := range []struct {
			err  error
			want string
		}{{(&app{}).checkReplaceable(survey, "cp0", test.force), test.replace}, {checkRemovable(survey, "cp0", test.force), test.remove}} {
			if result.want == "" {
				assert.NoError(t, result.err, test)
			} else {
				assert.ErrorContains(t, result.err, result.want, test)
			}
		}
	}
}

func TestMembersThatAreArmedTogetherCountTogether(t *testing.T) {
	assert.NoError(t, checkEtcdWithout(surveyOf("hhh"), []string{"cp0"}, false, false))
	assert.NoError(t, checkEtcdWithout(surveyOf("hhhhh"), []string{"cp0", "cp1"}, false, false))
	assert.ErrorContains(t, checkEtcdWithout(surveyOf("hhh"), []string{"cp0", "cp1"}, false, false), "without cp0 and cp1, etcd would have 1 healthy member")
	assert.ErrorContains(t, checkEtcdWithout(surveyOf("hhh"), []string{"cp0", "cp1", "cp2"}, false, false), "0 healthy members")
}

func TestNothingIsChangedBlind(t *testing.T) {
	down := live.Survey{API: live.API{Error: "no answer"}}
	assert.ErrorContains(t, (&app{}).checkReplaceable(down, "cp0", true), "--offline")
	assert.ErrorContains(t, checkRemovable(down, "cp0", true), "no API server is ready")
}
