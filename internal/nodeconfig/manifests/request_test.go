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
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admission "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/version"
	celenv "k8s.io/apiserver/pkg/cel/environment"

	"example.com/bootsmith/internal/base/kube"
	"example.com/bootsmith/internal/dev/csrtest"
)

// A reader returns the name and the hosts that a policy sees in a request. After an error, it has seen nothing.
type reader func(request []byte) (name string, hosts []string)

// readerOf compiles variables as the oldest supported API server does, which allows only what the version before it had.
func readerOf(t testing.TB, variables []admission.Variable) reader {
	oldest := celenv.MustBaseEnvSet(version.MajorMinor(1, kube.OldestMinor-1)).NewExpressionsEnv()
	env, err := oldest.Extend(cel.Variable("object", cel.DynType), cel.Variable("variables", cel.DynType))
	require.NoError(t, err)
	var programs []cel.Program
	for _, variable := range variables {
		parsed, issues := env.Compile(variable.Expression)
		require.NoError(t, issues.Err(), variable.Name)
		program, err := env.Program(parsed)
		require.NoError(t, err)
		programs = append(programs, program)
	}
	return func(request []byte) (name string, hosts []string) {
		values := map[string]any{}
		input := map[string]any{"variables": values, "object": map[string]any{"spec": map[string]any{"request": base64.StdEncoding.EncodeToString(request)}}}
		for i, program := range programs {
			value, _, err := program.Eval(input)
			if err != nil {
				return name, nil
			}
			switch values[variables[i].Name] = value; variables[i].Name {
			case "name":
				name = value.Value().(string)
			case "hosts":
				list, _ := value.ConvertToNative(reflect.TypeFor[[]string]())
				hosts = list.([]string)
			}
		}
		return name, hosts
	}
}

func wholeReader(t testing.TB) reader {
	return readerOf(t, slices.Concat(decodingTables(), wholeRequest(), requestedName(), requestedHosts()))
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
	read, readStart := wholeReader(t), readerOf(t, slices.Concat(decodingTables(), startOfRequest(), requestedName()))
	// The list's length takes one, two and three bytes.
	for _, hosts := range [][]string{manyHosts[3:4], manyHosts, slices.Repeat(manyHosts, 3)} {
		name, found := read(csrtest.Serving(t, "w1", hosts...))
		assert.Equal(t, "w1", name)
		assert.Equal(t, strings.ToLower(strings.Join(hosts, " ")), strings.Join(found, " "))
	}
	for _, node := range []string{"a", "general-020000000129", strings.Repeat("n", 63)} {
		name, _ := readStart(csrtest.Kubelet(t, node))
		assert.Equal(t, node, name)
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

// An API server does this once for each Ready Node when a pool's machine joins.
func BenchmarkReadingThePoolsName(b *testing.B) {
	read, request := readerOf(b, slices.Concat(decodingTables(), startOfRequest(), requestedName())), csrtest.Kubelet(b, "general-020000000129")
	for b.Loop() {
		read(request)
	}
}
