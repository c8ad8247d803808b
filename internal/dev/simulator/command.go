package simulator

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/bootsmith/internal/cli"
	"example.com/bootsmith/internal/dev/fakecluster"
)

// A command is one run of bootsmith.
type command struct {
	id       string
	operator *operator
	words    []string
	// These are as the command found them.
	spec              spec
	state             storedState
	before            fakecluster.Truth
	hadKeysOf         map[*fakecluster.Machine]bool
	lockedGenerations map[string]int
	objects           map[string][]byte
	// missedApply means that the checkout had not seen the last apply, which was of another cluster.yaml.
	missedApply bool

	link *link
	// surprised means that something else has changed the cluster since the command last took a machine down.
	// Nothing can keep that from happening just after a check, so the next machine is excused.
	surprised, everSurprised bool
	excused                  string
	changes                  int
	// isCounted means that it is one of world.applies.
	isCounted bool
	// killed has the checkout as it was when the command was killed.
	killed files

	outputMutex    sync.Mutex
	stdout, output string
	status         int
	running        bool
}

// name returns the words that say which command this is, such as "certs rotate".
func (c *command) name() string {
	switch {
	case c.words[0] == "certs", c.words[0] == "export", c.words[0] == "etcd":
		return strings.Join(c.words[:2], " ")
	case c.has("--dry-run"):
		return c.words[0] + " --dry-run"
	}
	return c.words[0]
}

func (c *command) has(flag string) bool { return slices.Contains(c.words, flag) }

func (c *command) String() string {
	return "`" + strings.Join(c.words, " ") + "` of " + c.operator.name
}

// provisionMark starts the line with which the --provision command asks the simulator to boot a machine.
const provisionMark = "provisioned "

// args fills in the paths, and shortens the timeouts: a command that polls costs as much in virtual time as in real.
func (w *world) args(c *command) []string {
	args := []string{"-f", c.operator.path("cluster.yaml")}
	for _, word := range c.words {
		word = strings.NewReplacer("BACKUPS", w.backupDir, "SEEDS", c.operator.path("seeds")).Replace(word)
		if args = append(args, word); word == "--provision" {
			args = append(args, "echo "+provisionMark+"$BOOTSMITH_NODE")
		}
	}
	switch c.name() {
	case "apply", "apply --dry-run":
		args = append(args, "--json")
		fallthrough
	case "certs rotate":
		args = append(args, "--health-timeout", "10s")
		fallthrough
	case "replace", "remove", "reboot", "upgrade":
		args = append(args, "--timeout", "15s")
	case "restore":
		if !c.has(bucketURL) {
			args = append(args, "--url", "https://example.com/")
		}
	}
	return args
}

const typingTime = time.Second

// run runs a command to its end, and checks what it has done.
func (w *world) run(o *operator, line string, mishap mishap) *command {
	o.busy = true
	w.sleep(typingTime)
	w.judgeEffects()
	c := &command{
		id: fmt.Sprint("command-", len(w.commands)), operator: o, words: strings.Fields(line),
		spec: o.spec.clone(), state: w.stateOf(o), before: w.fake.Truth(), objects: w.fake.Objects(), running: true,
	}
	isOtherFile := w.lastApplied != "" && w.lastApplied != o.spec.yaml()
	c.missedApply = o.applySeen < w.applies && isOtherFile && w.lastAppliedTo == c.before.Etcd.Number
	c.hadKeysOf, c.lockedGenerations = map[*fakecluster.Machine]bool{}, w.read(o, lockFile).lockedGenerations()
	for _, m := range c.before.Machines {
		c.hadKeysOf[m.Machine] = m.Serves && c.state.holdsKeysOf(m.Machine)
	}
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	c.link = newLink(w, c, mishap, interrupt)
	w.effectsMutex.Lock()
	w.commands[c.id] = c
	w.effectsMutex.Unlock()
	w.note("%s: bootsmith %s%s", o.name, line, mishap)
	unwritten := w.read(o, mishap.lost...)

	env := cli.Environment{Stdout: terminal{w, c, true}, Stderr: terminal{w, c, false}, Network: c.link.network()}
	args := w.args(c)
	var status int
	w.unlocked(func() {
		status = cli.Run(ctx, env, args)
		c.link.disconnect() // as the end of a process does
	})

	c.status, c.running, o.busy = status, false, false
	c.output = strings.NewReplacer(" -f "+o.path("cluster.yaml"), "", o.dir+"/", "", w.backupDir, "BACKUPS").Replace(c.output)
	if c.killed != nil {
		w.write(o, c.killed, lockFile, stateDir, outDir)
		c.status = killedStatus
	} else if mishap.lost != nil {
		w.write(o, unwritten, mishap.lost...)
		c.status = killedStatus
	}
	w.note("  %s exits with %d%s", o.name, c.status, c.lastWords())
	w.judgeEffects()
	w.counts.add(c)
	if w.failuresInARow++; c.status == 0 {
		w.failuresInARow = 0
	}
	w.checkOutcome(c)
	return c
}

// killedStatus is what a shell reports after SIGKILL.
const killedStatus = 137

var warning = regexp.MustCompile(`(?m)^(\S+ )?warning: .*\n(  .*\n)*`)

// lastWords returns the command's error, indented.
func (c *command) lastWords() string {
	text := warning.ReplaceAllString(c.output, "")
	start := strings.Index(text, "bootsmith: ")
	if before, gaveUp := strings.CutSuffix(text, "\nbootsmith: interrupted\n"); gaveUp {
		start = strings.LastIndex(before, "\n") + 1 // what it was waiting for
	} else if start < 0 {
		start = strings.Index(text, "cluster.yaml:")
	}
	if c.status == 0 || c.status == killedStatus || start < 0 {
		return ""
	}
	return ": " + strings.ReplaceAll(strings.TrimSpace(text[start:]), "\n", "\n    ")
}

// A terminal takes a command's output, and boots the machines that its --provision names.
type terminal struct {
	w        *world
	c        *command
	isStdout bool
}

func (t terminal) Write(data []byte) (int, error) {
	text := string(data)
	t.c.outputMutex.Lock()
	if t.isStdout {
		t.c.stdout += text
	}
	if !t.isStdout || t.c.words[0] != "apply" {
		t.c.output += text
	}
	t.c.outputMutex.Unlock()
	t.c.link.sawProgress()
	if name, asks := strings.CutPrefix(text, provisionMark); asks {
		t.w.locked(func() { t.w.provision(t.c, strings.TrimSpace(name)) })
	}
	return len(data), nil
}

func (w *world) provision(c *command, name string) {
	if c.killed != nil {
		return
	}
	w.judgeEffects()
	w.note("  %s provisions %s", c.operator.name, name)
	truth := w.fake.Truth()
	w.judge(c, fakecluster.Effect{From: c.id, Kind: provisions, Machine: name, Before: truth})
	for _, m := range truth.Machines {
		if m.Name == name || m.Address == c.spec.node(name).address() {
			w.judge(c, fakecluster.Effect{From: c.id, Kind: wipes, Machine: m.Name, Before: truth})
		}
	}
	w.boot(c.operator, name)
}

// surprise tells the checks that the world has changed under every command that runs, other than the cause.
func (w *world) surprise(cause *command) {
	for _, c := range w.commands {
		if c.running && c != cause {
			c.surprised, c.everSurprised = true, true
		}
	}
}

// disturb comes before each change to the cluster that no command makes.
func (w *world) disturb() {
	w.judgeEffects()
	w.surprise(nil)
	w.lastFault = time.Now()
}
