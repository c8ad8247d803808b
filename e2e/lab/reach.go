package lab

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A declaration is one from the top level of a test file.
type declaration struct {
	source      string
	identifiers []string
	literals    []string          // its strings
	imports     map[string]string // of its file: from the path to the name that the file gives it, if any
}

// declarations are by the names that they declare. A method goes by the name of its type.
type declarations map[string][]*declaration

// parseTests reads all test files in a folder, whatever their build tags.
func parseTests(dir string) (declarations, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	if err != nil {
		return nil, err
	}
	all := declarations{}
	for _, path := range paths {
		if err := all.addFile(path); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (all declarations) addFile(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	imports := map[string]string{}
	for _, spec := range file.Imports {
		name := ""
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imports[strings.Trim(spec.Path.Value, "\"`")] = name
	}
	for _, node := range file.Decls {
		start, end := files.Position(node.Pos()).Offset, files.Position(node.End()).Offset
		d := &declaration{source: string(source[start:end]), imports: imports}
		ast.Inspect(node, d.collect)
		for _, name := range declaredNames(node) {
			all[name] = append(all[name], d)
		}
	}
	return nil
}

func (d *declaration) collect(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.SelectorExpr:
		// What follows the dot is a field, a method or another package's.
		ast.Inspect(node.X, d.collect)
		return false
	case *ast.Ident:
		if node.Name != "_" {
			d.identifiers = append(d.identifiers, node.Name)
		}
	case *ast.BasicLit:
		if text, err := strconv.Unquote(node.Value); err == nil {
			d.literals = append(d.literals, text)
		}
	}
	return true
}

func declaredNames(node ast.Decl) (names []string) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if node.Recv == nil {
			return []string{node.Name.Name}
		}
		var receiver declaration
		ast.Inspect(node.Recv.List[0].Type, receiver.collect)
		return receiver.identifiers[:1]
	case *ast.GenDecl:
		for _, spec := range node.Specs {
			switch spec := spec.(type) {
			case *ast.TypeSpec:
				names = append(names, spec.Name.Name)
			case *ast.ValueSpec:
				for _, name := range spec.Names {
					names = append(names, name.Name)
				}
			}
		}
	}
	return names
}

// reachedBy returns what a test may run, in a stable order. It goes by names alone, and so errs towards more.
func (all declarations) reachedBy(test string) (reached []*declaration) {
	// The table of needs changes with every new test. A test's own entry is a separate part of its key.
	seen := map[string]bool{"needs": true}
	var visit func(name string)
	visit = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		for _, d := range all[name] {
			reached = append(reached, d)
			for _, identifier := range d.identifiers {
				visit(identifier)
			}
		}
	}
	for _, name := range []string{test, "TestMain", "init", "_"} {
		visit(name)
	}
	return reached
}

// importPaths lists what any of the files imports.
func (all declarations) importPaths() []string {
	paths := map[string]string{}
	for _, named := range all {
		for _, d := range named {
			maps.Copy(paths, d.imports)
		}
	}
	return slices.Sorted(maps.Keys(paths))
}
