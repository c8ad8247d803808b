package manifests

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"

	"example.com/bootsmith/internal/dev/csrtest"
)

func TestNoPolicyMakesExtensionAPIServersListAnything(t *testing.T) {
	policies := []*admission.ValidatingAdmissionPolicy{Reservations{}.Policy()}
	for _, placed := range Policies() {
		if policy, ok := placed.Object.(*admission.ValidatingAdmissionPolicy); ok {
			policies = append(policies, policy)
		}
	}
	require.Len(t, policies, 3)
	for _, policy := range policies {
		assert.Nil(t, policy.Spec.ParamKind, policy.Name)
	}
}

// The evaluation has the API server's limits on an expression's size and cost.
func TestTheReservationsOfTheLargestClusterFitInTheirPolicy(t *testing.T) {
	r := Reservations{API: []string{"kubernetes"}, Services: []string{"10.96.0.0/12"}, ControlPlanes: []string{"cp1"}}
	nameOf := func(i int) string { return fmt.Sprintf("%s-%04d", strings.Repeat("n", 58), i) }
	for i := range 5000 {
		r.Names = append(r.Names, nameOf(i))
		r.Addresses = append(r.Addresses, fmt.Sprintf("10.1.%d.%d %s", i/250, i%250, nameOf(i)))
	}
	policy := r.Policy()
	assert.Equal(t, r, ReadReservations(policy))

	own, free := []string{nameOf(4999), "10.1.19.249"}, []string{"10.2.0.1", "10.1.19.2490.example"}
	others := []string{nameOf(190), "cp1", "kubernetes", "10.1.0.189", "10.96.0.1"}
	request := csrtest.Serving(t, nameOf(4999), append(append(own, free...), others...)...)
	values := compile(t, policy.Spec.Variables)(map[string]any{
		"spec":   map[string]any{"username": "system:node:" + nameOf(4999), "request": base64.StdEncoding.EncodeToString(request)},
		"status": map[string]any{"conditions": []any{map[string]any{"message": ""}}},
	})
	assert.Equal(t, others, variable[[]string](values, "refused"))
}
