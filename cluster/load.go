// Package cluster reads cluster.yaml.
//
// Load returns a Cluster with its defaults applied, or Problems: everything
// that can be known to be wrong from the file, each with its position and a
// way to mend it. Schema describes the same format to editors.
package cluster

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/invopop/jsonschema"

	"example.com/bootsmith/internal/strict"
)

// Limits on input, set well above real use.
const (
	maxFileBytes = 16 << 20
	maxNodes     = 100_000
)

// Load reads a cluster.yaml, the files that it names and the cluster.lock
// beside it. If any of them is wrong, the error is a Problems.
func Load(path string) (*Cluster, error) {
	c := &Cluster{file: path}
	document, problems, err := readYAML(path, loadSchema(), c)
	if err != nil {
		return nil, err
	}
	c.document = document
	lockProblems, err := c.Lock.read(path)
	if err != nil {
		return nil, err
	}
	check := &checker{Cluster: c, problems: problems}
	if document != nil {
		check.all()
	}
	if problems = append(check.problems.sorted(), lockProblems...); len(problems) > 0 {
		return nil, problems
	}
	c.Warnings = c.Warnings.sorted()
	return c, nil
}

// readYAML decodes what it can of a file. The document is nil if that is nothing.
func readYAML(path string, schema *jsonschema.Schema, into any) (*strict.Document, Problems, error) {
	data, err := readFile(path)
	if errors.Is(err, errTooLarge) {
		return nil, Problems{{File: path, Line: 1, Column: 1, Message: err.Error(), Fix: "Check that this is the file you mean."}}, nil
	} else if err != nil {
		return nil, nil, err
	}
	document, finding := strict.Parse(data)
	if finding != nil {
		return nil, Problems{problemIn(path, *finding)}, nil
	}
	findings, usable := document.Decode(schema, into)
	var problems Problems
	for _, finding := range findings {
		problems = append(problems, problemIn(path, finding))
	}
	if !usable {
		document = nil
	}
	return document, problems, nil
}

var errTooLarge = fmt.Errorf("the file is larger than %d MiB", maxFileBytes>>20)

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, errTooLarge
	}
	return data, err
}

// reason is an error without the operation and path that a message already names.
func reason(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
