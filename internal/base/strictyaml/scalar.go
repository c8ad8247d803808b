package strictyaml

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v3"
)

// Formats that Decode checks, beyond a value's type.
const (
	FormatDuration  = "go-duration" // text such as 1m30s
	FormatQuantity  = "quantity"    // text such as 500Mi
	FormatThreshold = "threshold"   // a quantity or a percentage
	FormatLifetime  = "lifetime"    // text such as 30d or 90m, decoded as a time.Duration
	FormatMode      = "file-mode"   // octal text, or an integer that is written in octal
	FormatValues    = "helm-values" // a mapping of any shape, whose numbers, booleans and nulls are read as Helm reads them
)

// scalar converts source text to the type that the schema asks for. A finding
// has no position yet, and its message lacks the subject.
func scalar(node *yaml.Node, schema *jsonschema.Schema) (any, *Finding) {
	text := node.Value
	wrong := func(fix string) (any, *Finding) {
		return nil, &Finding{Message: fmt.Sprintf("must be %s, not %s", describe(schema), Quote(text)), Fix: fix}
	}
	switch {
	case strings.ContainsRune(text, utf8.RuneError):
		return nil, &Finding{Message: "holds a character that is not UTF-8", Fix: "Save the file as UTF-8."}
	case schema == anyValue:
		return helmScalar(node), nil
	case schema.Format == FormatMode:
		return fileMode(text, schema.Type)
	case schema.Type == "string":
		return stringValue(text, schema)
	case schema.Type == "boolean":
		if value, ok := booleans[strings.ToLower(text)]; ok {
			return value, nil
		}
		return wrong("Write true or false.")
	case schema.Type == "integer":
		value, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return wrong("Write digits only.")
		}
		return inRange(value, schema)
	case schema.Type == "number":
		if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
			return value, nil
		}
		return wrong("Write a number such as 0.5.")
	}
	return untyped(node), nil
}

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// untyped converts a scalar that has no schema type. It returns a boolean or an integer only if the text is
// unambiguous, and otherwise the text.
func untyped(node *yaml.Node) any {
	if node.Tag == "!!bool" {
		return booleans[strings.ToLower(node.Value)]
	}
	if number, err := strconv.ParseInt(node.Value, 10, 64); err == nil && node.Tag == "!!int" && strconv.FormatInt(number, 10) == node.Value {
		return number
	}
	return node.Value
}

// helmScalar follows YAML 1.1, in which yes and off are booleans.
func helmScalar(node *yaml.Node) any {
	var whole int64
	var fraction float64
	switch value, isBoolean := booleans[strings.ToLower(node.Value)]; {
	case node.Style != 0:
	case isBoolean:
		return value
	case node.Tag == "!!int" && node.Decode(&whole) == nil:
		return whole
	case node.Decode(&fraction) == nil && !math.IsNaN(fraction) && !math.IsInf(fraction, 0):
		return fraction
	}
	return node.Value
}

func stringValue(text string, schema *jsonschema.Schema) (any, *Finding) {
	if len(schema.Enum) > 0 {
		names := choices(schema)
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) }); i >= 0 {
			return names[i], nil
		}
		fix := strings.TrimSpace(Suggest(text, names) + " Use " + describe(schema) + ".")
		return nil, &Finding{Message: "cannot be " + Quote(text), Fix: fix}
	}
	switch schema.Format {
	case FormatDuration:
		if _, err := time.ParseDuration(text); err != nil {
			return nil, &Finding{Message: "must be a duration, not " + Quote(text), Fix: "Give a unit, as in 30s, 5m or 24h."}
		}
	case FormatLifetime:
		return lifetime(text)
	case FormatThreshold:
		if !quantity.MatchString(text) && !percentage.MatchString(text) {
			return nil, &Finding{Message: "must be a quantity or a percentage, not " + Quote(text), Fix: "Write it as in 512Mi or 10%."}
		}
	case FormatQuantity:
		if !quantity.MatchString(text) {
			return nil, &Finding{Message: "must be a quantity, not " + Quote(text), Fix: "Write it as in 500m, 2 or 512Mi."}
		}
	}
	return text, nil
}

// Kubernetes' own parser also takes longer exponents, on which it can spend minutes.
var quantity = regexp.MustCompile(`^\+?([0-9]{1,20}(\.[0-9]{0,9})?|\.[0-9]{1,9})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$`)

// IsQuantity reports whether text is a Kubernetes quantity that is not negative, such as 500Mi or 1e9.
func IsQuantity(text string) bool { return quantity.MatchString(text) }

var percentage = regexp.MustCompile(`^(100|[0-9]{1,2}(\.[0-9]{1,9})?)%$`)

func lifetime(text string) (any, *Finding) {
	const day, maxDays = 24 * time.Hour, 3650
	duration, _ := time.ParseDuration(strings.ToLower(text)) // 0 if it is not one
	if number, ok := strings.CutSuffix(strings.ToLower(text), "d"); ok {
		days, _ := strconv.ParseUint(number, 10, 16) // likewise, or the most that fits
		duration = time.Duration(days) * day
	}
	if duration < time.Minute || duration > maxDays*day {
		return nil, &Finding{Message: "must be from 1m to 3650d, not " + Quote(text), Fix: "Give a unit, as in 30d, 12h or 90m."}
	}
	return duration.Truncate(time.Second), nil
}

func inRange(value int64, schema *jsonschema.Schema) (any, *Finding) {
	if low, err := schema.Minimum.Int64(); err == nil && value < low {
		return nil, &Finding{Message: fmt.Sprintf("cannot be %d", value), Fix: fmt.Sprintf("Use %d or more.", low)}
	}
	if high, err := schema.Maximum.Int64(); err == nil && value > high {
		return nil, &Finding{Message: fmt.Sprintf("cannot be %d", value), Fix: fmt.Sprintf("Use %d or less.", high)}
	}
	return value, nil
}

// fileMode parses an octal mode. Where modes are integers, as in Butane, people write both 420 and 644 for the
// same mode, so it requires a leading zero.
func fileMode(text, schemaType string) (any, *Finding) {
	mode, err := strconv.ParseUint(strings.TrimPrefix(text, "0o"), 8, 12)
	switch {
	case err != nil || schemaType == "integer" && !strings.HasPrefix(text, "0"):
		return nil, &Finding{Message: "must be an octal mode, not " + Quote(text), Fix: "Write it with a leading zero, as in 0644."}
	case schemaType == "integer":
		return mode, nil
	}
	return fmt.Sprintf("%04o", mode), nil
}
