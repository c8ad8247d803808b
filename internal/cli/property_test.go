package cli_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/bootsmith/internal/base/agefile"
	"example.com/bootsmith/internal/dev/fakecluster"
	. "example.com/bootsmith/internal/dev/testkit"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the random histories")
	histories = flag.Uint64("histories", 6, "how many random histories to run")
)

const stepsPerHistory = 60

// A history is an operator who does random things to a running cluster. It knows, apart
// from the code under test, which etcd CA is live and which configs have been retired.
type history struct {
	*site
	random        *rand.Rand
	own, stranger operator
	backup        string
	log           []string

	// These make up cluster.yaml.
	ramDisk, extraWorker, network, recipients string

	// oldestValid is the generation below which a node's configs are retired.
	oldestValid map[string]int
	// Something must still show the latest retirement, or bootsmith could not know of it.
	lockIsCurrent, outputIsCurrent bool
	copies                         []stateCopy
}

type stateCopy struct{ name, state, lock string }

var controlPlanes = []string{"cp1", "cp2", "cp3"}

func TestRandomHistoriesLoseNoKeyAndHandOutNoRetiredConfig(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			AloneInVirtualTime(t, func(t *testing.T) {
				h := &history{random: rand.New(rand.NewPCG(seed, 0)), own: newOperator(t), stranger: newOperator(t), oldestValid: map[string]int{}}
				t.Setenv(identityVariable, h.own.file)
				h.site = bootSite(t, h.text())
				h.backup, h.lockIsCurrent, h.outputIsCurrent = h.backUp(), true, true
				defer func() {
					if t.Failed() {
						t.Log(strings.Join(h.log, "\n"))
					}
				}()
				steps := []func(){
					h.render, h.render, h.render, h.handOut, h.handOut, h.handOut, h.editFile, h.editFile, h.replace, h.replace, h.remove, h.restore, h.bootRestore,
					h.undoRestore, h.wait, h.copyState, h.putBackState, h.deleteOutput, h.pullColleaguesReplace,
				}
				for range stepsPerHistory {
					pick(h, steps...)()
					h.checkLiveKeysOpen()
				}
			})
		})
	}
}

func pick[T any](h *history, choices ...T) T { return choices[h.random.IntN(len(choices))] }

func (h *history) note(format string, args ...any) {
	h.log = append(h.log, fmt.Sprintf(format, args...))
}

func (h *history) text() string {
	return highlyAvailable + "  - {name: ram, mac: '52:54:00:00:00:21'" + h.ramDisk + "}\n" + h.extraWorker + h.network + h.recipients
}

func (h *history) editFile() {
	pick(h,
		func() { h.ramDisk = pick(h, "", ", disk: /dev/sda") },
		func() { h.extraWorker = pick(h, "", "  - {name: w2}\n") },
		func() { h.network = pick(h, "", "", "", "network: {nodeMask: 25}\n") },
		func() {
			h.recipients = pick(h, encryptedTo(h.own), encryptedTo(h.own, h.stranger), encryptedTo(h.stranger))
		},
	)()
	h.edit(h.text())
	h.note("edit: %q", strings.TrimPrefix(h.text(), highlyAvailable))
}

// command runs a command, and now and then cuts it short: at some request to the cluster, or as a kill between two of its writes would.
func (h *history) command(command string) (succeeded bool) {
	ctx, interrupt := context.WithCancel(h.Context())
	defer interrupt()
	var lost []string
	switch h.random.IntN(10) {
	case 0:
		var requests atomic.Int64
		last := h.random.Int64N(30)
		h.fake.OnRequest(func(fakecluster.Request) {
			if requests.Add(1) > last {
				interrupt()
			}
		})
		defer h.fake.OnRequest(nil)
	case 1:
		lost = pick(h, []string{"out"}, []string{"out", "cluster.lock"})
	}
	kill := setAside(h.T, h.file, lost...)
	r := h.runUntil(ctx, command)
	kill()
	h.note("%s (lost %v): exit %d: %s", command, lost, r.status, r.stderr)
	if strings.Contains(r.stderr, "warning: this is the state from before the last restore") {
		for _, name := range controlPlanes {
			h.oldestValid[name] = 0 // the operator has been told that their configs are in use again
		}
	}
	return r.status == 0 && lost == nil
}

var configGeneration = regexp.MustCompile(`REVOCATION=%22revoked\.([a-z0-9]+)\.(\d+)`)

// generationsIn returns each node's generation, from the configs or the seed disks in a directory.
func (h *history) generationsIn(dir string) map[string]int {
	generations := map[string]int{}
	paths, _ := filepath.Glob(filepath.Join(dir, "*.i*"))
	for _, path := range paths {
		match := configGeneration.FindStringSubmatch(Read(h, path))
		require.NotNil(h, match, path)
		generations[match[1]], _ = strconv.Atoi(match[2])
	}
	return generations
}

func (h *history) checkNoneRetired(dir string, only ...string) {
	for name, generation := range h.generationsIn(dir) {
		if len(only) == 0 || slices.Contains(only, name) {
			require.GreaterOrEqual(h, generation, h.oldestValid[name], "a retired config of %s was handed out", name)
		}
	}
}

// wroteConfigs follows a command that rendered: each node's new config retires its earlier ones.
func (h *history) wroteConfigs() {
	h.checkNoneRetired(outPath(h.file, "nodes"))
	for name, generation := range h.generationsIn(outPath(h.file, "nodes")) {
		h.oldestValid[name] = generation
	}
	h.lockIsCurrent, h.outputIsCurrent = true, true
}

func (h *history) render() {
	if h.command(pick(h, "render", "render", "render --catch-up", "render w1", "certs renew")) {
		h.wroteConfigs()
	}
}

func (h *history) handOut() {
	switch seeds := beside(h.file, "seeds"); h.random.IntN(3) {
	case 0:
		if h.command("verify") {
			h.checkNoneRetired(outPath(h.file, "nodes"))
		}
	case 1:
		if h.command("arm ram") {
			h.checkNoneRetired(outPath(h.file, "nodes"), "ram")
		}
	case 2:
		if h.command("export iso ram --to " + seeds) {
			h.checkNoneRetired(seeds)
		}
	}
}

func (h *history) replace() {
	name := pick(h, "ram", "ram", "w1", "cp2")
	if h.command("replace " + name + pick(h, " --offline", " --force")) {
		h.wroteConfigs()
		if live := h.fake.Machine("cp1").EtcdCA(); name != "cp2" || renderedFile(h.T, h.file, name, "/etc/kubernetes/pki/etcd/ca.crt") == live {
			h.provision(name)
		}
	}
}

func (h *history) remove() {
	held := h.generationsIn(outPath(h.file, "nodes"))["ram"]
	if h.command("remove ram") {
		h.oldestValid["ram"] = max(h.oldestValid["ram"], held+1)
		h.lockIsCurrent, h.outputIsCurrent = true, held > 0
	}
}

func (h *history) restore() {
	if h.command("restore " + h.backup + publishAt + pick(h, " --force", " --offline")) {
		h.wroteConfigs()
	}
}

// bootRestore provisions the control planes from a restore's configs, which makes its etcd CA the live one.
func (h *history) bootRestore() {
	if _, err := os.Stat(outPath(h.file, "restore")); err == nil && h.command("verify") && len(h.generationsIn(outPath(h.file, "nodes"))) >= 5 {
		h.provision("cp1", "cp2", "cp3", "w1", "ram")
		h.note("booted every machine")
	}
}

func (h *history) wait() { h.command("wait --timeout 0s") }

func (h *history) stateName() string {
	if _, err := os.Stat(beside(h.file, "state/state.json.age")); err == nil {
		return "state/state.json.age"
	}
	return "state/state.json"
}

func (h *history) undoRestore() {
	if kept, err := os.ReadFile(beside(h.file, h.stateName()+".before-restore")); err == nil {
		rewrite(h.T, beside(h.file, h.stateName()), string(kept))
		h.note("copied the undo copy back")
	}
}

func (h *history) copyState() {
	h.copies = append(h.copies, stateCopy{h.stateName(), Read(h, beside(h.file, h.stateName())), Read(h, beside(h.file, "cluster.lock"))})
	h.note("made copy %d of the state", len(h.copies))
}

func (h *history) putBackState() {
	if len(h.copies) == 0 {
		return
	}
	i := h.random.IntN(len(h.copies))
	require.NoError(h, os.Remove(beside(h.file, h.stateName())))
	rewrite(h.T, beside(h.file, h.copies[i].name), h.copies[i].state)
	if h.outputIsCurrent && pick(h, true, false) {
		rewrite(h.T, beside(h.file, "cluster.lock"), h.copies[i].lock)
		h.lockIsCurrent = false
	}
	h.note("put back copy %d of the state; the lock is current: %v", i+1, h.lockIsCurrent)
}

func (h *history) deleteOutput() {
	if h.lockIsCurrent {
		require.NoError(h, os.RemoveAll(outPath(h.file)))
		h.outputIsCurrent = false
		h.note("deleted the output")
	}
}

func (h *history) pullColleaguesReplace() {
	keepOwnOutput := setAside(h.T, h.file, "out")
	if h.command("replace ram --offline") {
		h.wroteConfigs()
		h.outputIsCurrent = false
	}
	keepOwnOutput()
	h.note("that was a colleague's, with an output of their own")
}

// checkLiveKeysOpen looks for a file in the state's directory that the operator can read, with the keys of the live cluster's CAs.
func (h *history) checkLiveKeysOpen() {
	live := Decode(h.T, h.fake.Machine("cp1").Config()).Files
	paths, _ := filepath.Glob(beside(h.file, "state/state.json*"))
	found := false
	for _, path := range paths {
		var stored struct {
			State struct {
				Authorities map[string]struct{ Key string }
			}
		}
		plain, err := agefile.Reader(bytes.NewReader([]byte(Read(h, path))))
		require.NoError(h, err, "the operator cannot open %s", path)
		data, err := io.ReadAll(plain)
		require.NoError(h, err)
		require.NoError(h, json.Unmarshal(data, &stored))
		found = found || !slices.ContainsFunc([]string{"ca", "etcd/ca", "front-proxy-ca"}, func(ca string) bool {
			_, err := tls.X509KeyPair([]byte(live["/etc/kubernetes/pki/"+ca+".crt"].Content), []byte(stored.State.Authorities[ca].Key))
			return err != nil
		})
	}
	require.True(h, found, "no file has the live cluster's keys")
}
