package lab

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"example.com/bootsmith/e2e/parts"
)

// passes records which tests have passed on their present inputs, so that a whole run can be made in pieces.
type passes struct {
	markers map[string]string // by test, the file that exists once it has passed
}

func openPasses(tests []string, needs map[string]Needs) (*passes, error) {
	in, err := findInputs("..")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(parts.CacheDir(), "passes")
	p := &passes{markers: map[string]string{}}
	for _, test := range tests {
		key, err := in.key(test, needs[test])
		if err != nil {
			return nil, err
		}
		p.markers[test] = filepath.Join(dir, test+"-"+key)
	}
	return p, os.MkdirAll(dir, 0o755)
}

func (p *passes) has(test string) bool {
	_, err := os.Stat(p.markers[test])
	return err == nil
}

// split parts the tests into those to run and those that have passed. BOOTSMITH_LAB_AGAIN runs them all.
func (p *passes) split(tests []string) (run, skip []string) {
	for _, test := range tests {
		if p.has(test) && os.Getenv("BOOTSMITH_LAB_AGAIN") == "" {
			skip = append(skip, test)
		} else {
			run = append(run, test)
		}
	}
	return run, skip
}

// skipFlag returns the flag that leaves out these tests, and also what the user's own -skip does.
func skipFlag(tests []string) []string {
	if len(tests) == 0 {
		return nil
	}
	pattern := "^(" + strings.Join(tests, "|") + ")$"
	if own := testFlag("skip"); own != "" {
		pattern += "|" + own
	}
	return []string{"-test.skip=" + pattern}
}

var passLine = regexp.MustCompile(`^--- PASS: (Test\w*) `)

// follow copies the tests' output, and records each pass at once, as the run may be interrupted.
func (p *passes) follow(output io.Reader) error {
	// A pattern with a slash may leave out some of a test's steps.
	whole := !strings.Contains(testFlag("run")+testFlag("skip"), "/")
	var problems error
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		fmt.Print(line)
		if match := passLine.FindStringSubmatch(line); match != nil && whole && p.markers[match[1]] != "" {
			problems = errors.Join(problems, os.WriteFile(p.markers[match[1]], nil, 0o644))
		}
		if err != nil {
			return problems
		}
	}
}

func (p *passes) summarize(tests []string) {
	passed := len(tests) - len(slices.DeleteFunc(slices.Clone(tests), p.has))
	fmt.Printf("%d of %d lab tests have passed on this code. `make e2e` runs the rest.\n", passed, len(tests))
}
