// Package cluster reads cluster.yaml.
//
// Load returns a Cluster with its defaults applied, or Problems: everything
// that can be known to be wrong from the file, each with its position and a
// suggested fix. Schema describes the same format to editors.
package cluster

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/invopop/jsonschema"

	"example.com/bootsmith/internal/base/strictyaml"
)

// maxNodes is far above the size of any real cluster.
const maxNodes = 100_000

// Load reads a cluster.yaml, the files that it names and the cluster.lock
// beside it. If any of them is wrong, the error is a Problems.
func Load(path string) (*Cluster, error) {
	c := &Cluster{file: path}
	document, problems, err := readYAML(path, loadSchema(), c)
	if err != nil {
		return nil, err
	}
	lockProblems, err := c.Lock.read(path)
	if err != nil {
		return nil, err
	}
	return c.validate(document, problems, lockProblems)
}

// Parse is like Load, for text that is not saved yet. It treats the text as the file at path, and reads no cluster.lock.
func Parse(path string, text []byte) (*Cluster, error) {
	c := &Cluster{file: path}
	document, problems := decodeYAML(path, text, loadSchema(), c)
	return c.validate(document, problems, nil)
}

// Edited returns the Cluster that Load would give if cluster.yaml had this text.
func (c *Cluster) Edited(text []byte) (*Cluster, error) {
	edited := &Cluster{file: c.file, Lock: c.Lock}
	document, problems := decodeYAML(c.file, text, loadSchema(), edited)
	return edited.validate(document, problems, nil)
}

// Sets reports whether cluster.yaml has a path of keys and list indexes.
func (c *Cluster) Sets(path ...any) bool { return c.document.Has(strictyaml.At(path...)) }

func (c *Cluster) validate(document *strictyaml.Document, problems, lockProblems Problems) (*Cluster, error) {
	c.document = document
	check := &checker{Cluster: c, problems: problems, namedFiles: map[string]string{}}
	if document != nil {
		check.checkAll()
	}
	if problems = append(check.problems.sorted(), lockProblems[:min(len(lockProblems), strictyaml.MaxFindings)]...); len(problems) > 0 {
		return nil, problems
	}
	c.Warnings = c.Warnings.sorted()
	return c, nil
}

// readYAML decodes as much of a file as it can. The document is nil if nothing could be decoded.
func readYAML(path string, schema *jsonschema.Schema, into any) (*strictyaml.Document, Problems, error) {
	data, err := readFile(path)
	if errors.Is(err, errTooLarge) {
		return nil, Problems{{File: path, Line: 1, Column: 1, Message: err.Error(), Fix: "Check that this is the file you mean."}}, nil
	} else if err != nil {
		return nil, nil, err
	}
	document, problems := decodeYAML(path, data, schema, into)
	return document, problems, nil
}

func decodeYAML(path string, data []byte, schema *jsonschema.Schema, into any) (*strictyaml.Document, Problems) {
	document, finding := strictyaml.Parse(data)
	if finding != nil {
		return nil, Problems{problemIn(path, *finding)}
	}
	// Decoding that many would take longer than parsing them did.
	if count := document.Len("nodes"); count > maxNodes {
		return nil, Problems{tooManyNodes(path, document, count)}
	}
	if c, ok := into.(*Cluster); ok {
		c.allowIgnoredKeys(document)
	}
	findings, usable := document.Decode(schema, into)
	var problems Problems
	for _, finding := range findings {
		problems = append(problems, problemIn(path, finding))
	}
	if !usable {
		document = nil
	}
	return document, problems
}

func tooManyNodes(path string, document *strictyaml.Document, count int) Problem {
	return problemIn(path, strictyaml.Finding{
		Position: document.Locate(at("nodes")), Message: fmt.Sprintf("there are %d nodes; the limit is %d", count, maxNodes), Fix: "Split them over several clusters.",
	})
}

var errTooLarge = fmt.Errorf("the file is larger than %d MiB", strictyaml.MaxFileBytes>>20)

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, strictyaml.MaxFileBytes+1))
	if len(data) > strictyaml.MaxFileBytes {
		return nil, errTooLarge
	}
	return data, err
}

// withoutPath strips the operation and path from an error, for messages that already name the file.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
