package sourcetree

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"example.com/bootsmith/internal/base/strictyaml"
)

var commentStart = regexp.MustCompile(`^(/[/*]|#)`)

func (f File) json() (*Value, error) {
	// The decoder's own message could quote a secret.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(f.Text), new(json.RawMessage))); ok {
		offset, fix := max(int(syntax.Offset)-1, 0), "Check that the file is complete, and that nothing else was printed into it."
		if commentStart.MatchString(f.Text[offset:]) {
			fix = "Remove this comment, as JSON does not allow comments."
		}
		return nil, f.at(offset).Refuse("not valid JSON", fix)
	}
	if finding := strictyaml.CheckSize(f.Text); finding != nil {
		return nil, f.refuse(finding)
	}
	reader := jsonReader{text: f.Text, decoder: json.NewDecoder(strings.NewReader(f.Text)), at: Start(f.Path)}
	reader.decoder.UseNumber()
	return reader.value(0)
}

type jsonReader struct {
	text           string
	decoder        *json.Decoder
	at             Place
	offset, values int
}

func (r *jsonReader) next() (json.Token, Place, error) {
	for end := int(r.decoder.InputOffset()); r.offset < len(r.text) && (r.offset < end || strings.IndexByte(" \t\n,:", r.text[r.offset]) >= 0); r.offset++ {
		if r.at.Column++; r.text[r.offset] == '\n' {
			r.at.Line, r.at.Column = r.at.Line+1, 1
		}
	}
	token, err := r.decoder.Token()
	return token, r.at, err
}

func (r *jsonReader) value(depth int) (*Value, error) {
	token, at, err := r.next()
	r.values++
	switch _, nested := token.(json.Delim); {
	case err != nil:
		return nil, err
	case depth > strictyaml.MaxDepth:
		return nil, tooDeep(at)
	case r.values > strictyaml.MaxValues:
		return nil, tooMany(at)
	case token == nil:
		return &Value{Place: at}, nil
	case !nested:
		return at.Text(fmt.Sprint(token)), nil
	}
	v := &Value{Place: at, Kind: List}
	if token == json.Delim('{') {
		v.Kind = Mapping
	}
	for r.decoder.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		if v.Kind == List {
			v.Items = append(v.Items, item)
			continue
		}
		field := &Field{Place: item.Place, Key: item.Text}
		if field.Value, err = r.value(depth + 1); err != nil {
			return nil, err
		}
		v.Fields = append(v.Fields, field)
	}
	v.Fields = Merge(v.Fields)
	_, _, err = r.next()
	return v, err
}
