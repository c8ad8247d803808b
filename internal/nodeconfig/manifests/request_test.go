package manifests

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	celenv "k8s.io/apiserver/pkg/cel/environment"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/csrtest"
)

// compile is as strict as the oldest supported API server, which allows only what the version before it had.
// The result returns the variables for an object, and ends at the first that fails.
func compile(t testing.TB, variables []admission.Variable) func(object map[string]any) map[string]any {
	oldest := celenv.MustBaseEnvSet(version.MajorMinor(1, kube.OldestMinor-1)).NewExpressionsEnv()
	env, err := oldest.Extend(cel.Variable("object", cel.DynType), cel.Variable("request", cel.DynType), cel.Variable("variables", cel.DynType))
	require.NoError(t, err)
	programs := make([]cel.Program, len(variables))
	for i, variable := range variables {
		parsed, issues := env.Compile(variable.Expression)
		require.NoError(t, issues.Err(), variable.Name)
		programs[i], err = env.Program(parsed)
		require.NoError(t, err)
	}
	return func(object map[string]any) map[string]any {
		values := map[string]any{}
		for i, program := range programs {
			value, _, err := program.Eval(map[string]any{"variables": values, "object": object})
			if err != nil {
				break
			}
			values[variables[i].Name] = value
		}
		return values
	}
}

// variable returns the zero value if the evaluation has ended before it.
func variable[T any](values map[string]any, name string) (native T) {
	if value, has := values[name].(ref.Val); has {
		converted, _ := value.ConvertToNative(reflect.TypeFor[T]())
		return converted.(T)
	}
	return native
}

// A reader returns the name and the hosts that a policy sees in a request.
type reader func(request []byte) (name string, hosts []string)

func wholeReader(t testing.TB) reader {
	evaluate := compile(t, slices.Concat(decodingTables(), wholeRequest(), requestedName(), requestedHosts()))
	return func(request []byte) (string, []string) {
		values := evaluate(map[string]any{"spec": map[string]any{"request": base64.StdEncoding.EncodeToString(request)}})
		return variable[string](values, "name"), variable[[]string](values, "hosts")
	}
}

func asPEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der})
}

func asDER(request []byte) []byte {
	block, _ := pem.Decode(request)
	return block.Bytes
}

// checkAgreesWithTheSigner holds for any bytes: what a policy reads in them, if anything, is what would be signed.
func checkAgreesWithTheSigner(t *testing.T, read reader, der []byte) {
	parsed, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return
	}
	name, hosts := read(asPEM(der))
	if name != "" {
		require.Equal(t, parsed.Subject.CommonName, "system:node:"+name)
	}
	for _, address := range parsed.IPAddresses {
		parsed.DNSNames = append(parsed.DNSNames, address.String())
	}
	if len(hosts) > 0 {
		for _, signed := range parsed.DNSNames {
			require.Contains(t, hosts, strings.ToLower(signed))
		}
	}
}

var manyHosts = []string{"w1", "Host_1.example.com", strings.Repeat("long.", 24) + "example", "10.0.0.21", "130.135.4.48", "fd00:1:ab::a:0"}

func TestPoliciesReadWhatAKubeletRequests(t *testing.T) {
	read := wholeReader(t)
	// The list's length takes one, two and three bytes.
	for _, hosts := range [][]string{manyHosts[3:4], manyHosts, slices.Repeat(manyHosts, 3)} {
		name, found := read(csrtest.Serving(t, "w1", hosts...))
		assert.Equal(t, "w1", name)
		assert.Equal(t, strings.ToLower(strings.Join(hosts, " ")), strings.Join(found, " "))
	}
}

func TestPoliciesReadNothingInARequestThatHidesSomething(t *testing.T) {
	read := wholeReader(t)
	for what, request := range csrtest.Malformed(t, "cp1", "decoy") {
		name, _ := read(request)
		assert.Empty(t, name, what)
	}
	for what, request := range csrtest.ServingWithHidden(t, "w1", "10.0.0.21", "10.0.0.11") {
		_, hosts := read(request)
		assert.Empty(t, hosts, what)
	}
}

func TestPoliciesAgreeWithTheSignerOnDamagedRequests(t *testing.T) {
	read, random := wholeReader(t), rand.New(rand.NewPCG(1, 2))
	original := asDER(csrtest.Serving(t, "w1", "w1", "10.0.0.21", "fd00::1"))
	for range 150 {
		der := slices.Clone(original)
		der[random.IntN(len(der))] = byte(random.IntN(256))
		checkAgreesWithTheSigner(t, read, der)
	}
}

func FuzzPoliciesAgreeWithTheSigner(f *testing.F) {
	read := wholeReader(f)
	f.Add(asDER(csrtest.Serving(f, "w1", manyHosts...)))
	for _, request := range csrtest.ServingWithHidden(f, "w1", "10.0.0.21", "10.0.0.11") {
		f.Add(asDER(request))
	}
	f.Fuzz(func(t *testing.T, der []byte) { checkAgreesWithTheSigner(t, read, der) })
}
