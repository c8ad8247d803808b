package simulator_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/dev/simulator"
	"example.com/bootsmith/internal/dev/testkit"
)

// A mutant is the product with one safety rule switched off, or one old fault put back. It exists only in a test binary that
// is built with `go test -overlay`, so the product has no switch.
type mutant struct {
	name string
	// breaks lists the rules of which the simulator must find one broken.
	breaks []simulator.Rule
	edits  []insertion
}

// An insertion puts a statement after the one line of a file that has some text.
type insertion struct{ file, after, statement string }

func breaks(rules ...simulator.Rule) []simulator.Rule { return rules }

// ruleOff makes a method of the gate's facts find nothing.
func ruleOff(method string, rules ...simulator.Rule) mutant {
	return mutant{method, rules, []insertion{{"rollout/rules.go", "func (f facts) " + method + "()", "return nil"}}}
}

var mutants = []mutant{
	{"a removed machine is not shut out", breaks(simulator.Keys), []insertion{
		{"rollout/internal/change/revoke.go", "func (c *Cluster) ShutOut(", "return nil"},
	}},
	{"dataRule", breaks(simulator.Data), []insertion{
		{"rollout/rules.go", "func (f facts) dataRule()", "return nil"},
		// The gate also asks this before it contacts the cluster, and counts on a refusal.
		{"rollout/rules.go", "func (f facts) isSoleMember()", "if f.record == nil { return false }"},
	}},
	ruleOff("barePodsRule", simulator.Data),
	ruleOff("pruneRule", simulator.Data),
	{"signsOfCluster", breaks(simulator.Data), []insertion{
		{"rollout/rules.go", "case clusterIsDead:", "return nil"},
	}},
	{"silence is death", breaks(simulator.Data), []insertion{
		{"rollout/offline.go", "func (a *Restore) run(", "a.Offline = true"},
	}},
	ruleOff("recordOfCluster", simulator.Data),
	{"any backup is pruned", breaks(simulator.Data), []insertion{
		{"rollout/backups.go", "scratch.Discard()", "summary.ClusterUID = a.ClusterUID"},
	}},
	{"any cluster's upload is restored", breaks(simulator.Data), []insertion{
		{"project/bucket.go", "func (b StoredBackup) ClusterUID()", `return ""`},
	}},
	{"fault: a backup from the future counts", breaks(simulator.Data), []insertion{
		{"ops/backup_targets.go", "file, taken := filepath.Join(", "if taken.After(saved.taken) { taken = saved.taken }"},
	}},
	ruleOff("quorumRule", simulator.Quorum),
	ruleOff("etcdServersRule", simulator.Quorum),
	ruleOff("ownEtcdServersRule", simulator.Quorum),
	ruleOff("apiServersRule", simulator.Quorum),
	ruleOff("signsOfLife", simulator.Evidence),
	ruleOff("signsOfUse", simulator.Evidence),
	{"a power cycle is only an arming", breaks(simulator.Evidence), []insertion{
		{"rollout/arm.go", "i.outage, i.reinstalls = powerCycle", "i.outage = arming"},
	}},
	ruleOff("unlistedRule", simulator.Identity),
	ruleOff("otherEtcdRule", simulator.Identity, simulator.Keys, simulator.Data),
	ruleOff("unseenRule", simulator.Identity),
	{"any cluster UID", breaks(simulator.Identity), []insertion{
		{"rollout/identity.go", "func CheckClusterUID(", "return nil"},
	}},
	{"a state without a revocation", breaks(simulator.Identity), []insertion{
		{"rollout/identity.go", "admission, err := r.Live.Admission(ctx)", "return err"},
	}},
	{"a state without a rotation", breaks(simulator.Identity), []insertion{
		{"rollout/identity.go", "history, err := r.Live.ReadKeyHistory(ctx)", "history = record.History"},
	}},
	{"the Lease is not checked again", breaks(simulator.OneWriter), []insertion{
		{"rollout/internal/change/lease.go", "func (l *Lease) Check(", "return nil"},
	}},
	{"no proof before a confirmation", breaks(simulator.WayBack), []insertion{
		{"rollout/proof.go", "func (r *Rollout) prove(", "return nil"},
	}},
	{"more than the plan showed", breaks(simulator.Truth), []insertion{
		{"rollout/update.go", "before := baseline{machine: n.Live}", "a.shown.Verdict = n.Verdict"},
	}},
	{"nothing is left out", breaks(simulator.Truth), []insertion{
		{"rollout/order.go", "func LeftOut(", "return nil"},
	}},
	{"nothing is revoked", breaks(simulator.Keys), []insertion{
		{"rollout/admission.go", "func (a Revoke) run(", "return nil"},
	}},
	{"any recipients", breaks(simulator.Keys), []insertion{
		{"base/agefile/agefile.go", "func CheckOwnKey(", "return nil"},
	}},

	{"fault: a silent machine counts as new", breaks(simulator.Evidence, simulator.Data), []insertion{
		{"plan/machines.go", "func (n Node) presence(",
			`if !n.Live.Registered() && !n.AwaitsBoot && (n.Tier() != EtcdTier || !n.Member.Healthy) { return New, "" }`},
		{"rollout/provision.go", "func (a provision) impact()", "if a.premise == machineIsEmpty { return impact{} }"},
	}},
	{"fault: an empty cluster passes for the real one", breaks(simulator.Identity, simulator.Data), []insertion{
		{"lifecycle/founding.go", "func (r *Record) IsOtherCluster(", "return false"},
	}},
	{"fault: only apply takes the Lease", breaks(simulator.OneWriter), []insertion{
		{"rollout/gate.go", "func (r *Rollout) checkLease(", "return nil"},
	}},
	{"fault: a rotation misses an unlisted control plane", breaks(simulator.Keys), []insertion{
		{"live/versions.go", "func (s Survey) Unlisted(", "return nil"},
	}},
	{"fault: objects are compared with the last success", breaks(simulator.Truth), []insertion{
		{"rollout/lastapply.go", "func (a Finish) run(", "lastSuccess.Store(r.p.Record().Founding.ClusterUID, r.p.Digest())"},
		{"rollout/compare_cluster.go", "stored, err := r.Live.StoredVersion(ctx)",
			"if last, _ := lastSuccess.Load(r.p.Record().Founding.ClusterUID); last == r.p.Digest() { return nil }"},
	}},
}

const mutantVariable = "BOOTSMITH_MUTANT"

// overlay returns the mutated files by their paths. It fails the test if the product has changed under a mutant.
func overlay(t *testing.T) map[string]string {
	internal, err := filepath.Abs("../..")
	require.NoError(t, err)
	files := map[string]string{}
	for _, m := range mutants {
		for _, edit := range m.edits {
			path := filepath.Join(internal, edit.file)
			if files[path] == "" {
				files[path] = testkit.Read(t, path)
			}
			require.Equal(t, 1, strings.Count(files[path], edit.after), "%s: in %s", m.name, edit.file)
			before, rest, _ := strings.Cut(files[path], edit.after)
			line, rest, _ := strings.Cut(rest, "\n")
			files[path] = fmt.Sprintf("%s%s%s\nif mutant == %q { %s }\n%s", before, edit.after, line, m.name, edit.statement, rest)

			dir := filepath.Dir(path)
			files[filepath.Join(dir, "mutant.go")] = fmt.Sprintf(
				"package %s\nimport (\"os\"; \"sync\")\nvar mutant = os.Getenv(%q)\nvar lastSuccess sync.Map\n", filepath.Base(dir), mutantVariable)
		}
	}
	return files
}

func TestEveryMutantStillApplies(t *testing.T) { require.NotEmpty(t, overlay(t)) }

var mutantHistories = flag.Int("mutants", 0, "check that the simulator finds each mutant within this many histories")

func buildMutants(t *testing.T) (binary string) {
	dir := t.TempDir()
	var index struct{ Replace map[string]string }
	index.Replace = map[string]string{}
	for path, text := range overlay(t) {
		index.Replace[path] = testkit.Write(t, text)
	}
	indexText, err := json.Marshal(index)
	require.NoError(t, err)
	binary = filepath.Join(dir, "mutants.test")
	output, err := exec.Command("go", "test", "-c", "-vet=off", "-o", binary, "-overlay", testkit.Write(t, string(indexText))).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

func TestEveryMutantIsFound(t *testing.T) {
	if *mutantHistories == 0 {
		t.Skip("it takes some minutes: make mutants")
	}
	binary := buildMutants(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			var rules []string
			for _, rule := range m.breaks {
				rules = append(rules, string(rule))
			}
			run := exec.Command(binary, "-test.run=^TestHistories$", "-test.timeout=0",
				fmt.Sprint("-histories=", *mutantHistories), "-shorten=false", "-rules="+strings.Join(rules, "|"))
			run.Env = append(os.Environ(), mutantVariable+"="+m.name)
			output, _ := run.CombinedOutput() // it must fail
			found := regexp.MustCompile(`(?s)Seed (\d+):.*?VIOLATION of ([^\n]*)`).FindSubmatch(output)
			require.NotNil(t, found, "%s", output)
			t.Logf("history %s: %s", found[1], found[2])
		})
	}
}
