package strictyaml

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// CheckSize refuses YAML or JSON that is past MaxValues or MaxEntries as it is written.
//
// Call it before the YAML library, which has no limit of its own and no
// streaming interface: it spends about 200 bytes on each value of a document
// before it returns any of them.
func CheckSize(text string) *Finding {
	if len(text) <= MaxEntries { // too short for either limit
		return nil
	}
	c := newCounter(text)
	c.count()
	const fix = "Check that this is the file you mean, or split it."
	switch {
	case c.values > MaxValues:
		return &Finding{c.position(), fmt.Sprintf("the text is past the limit of %d values", MaxValues), fix}
	case c.widest > MaxEntries:
		return &Finding{c.position(), fmt.Sprintf("this list or mapping is past the limit of %d entries", MaxEntries), fix}
	}
	return nil
}

// A counter counts values by the punctuation between them. It follows YAML's
// rules only as far as it must to skip scalars and comments, and leaves
// syntax errors to the parser. It never counts more than the parser would build.
type counter struct {
	text              string
	offset, lineStart int
	// keyColumn is where the text starts that a colon would make a key, or -1.
	keyColumn int

	blocks         []blockCollection
	flows          []flowCollection
	values, widest int
}

// A blockCollection is indented. A list may stand at the column of the key that holds it.
type blockCollection struct{ column, keys, items int }

type flowCollection struct {
	mapping, inEntry, inPair bool
	entries                  int
}

// The parser refuses deeper nesting by itself.
const maxParserDepth = 10_000

// The parser takes all of these for line ends.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")

func newCounter(text string) *counter {
	return &counter{text: lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")), keyColumn: -1, blocks: []blockCollection{{column: -1}}}
}

// count stops at the end of the text, or at the first limit.
func (c *counter) count() {
	for c.offset < len(c.text) && c.values <= MaxValues && c.widest <= MaxEntries && max(len(c.blocks), len(c.flows)) <= maxParserDepth+1 {
		switch b := c.peek(0); {
		case isSpace(b):
			c.advance()
		case b == '#', b == '%' && c.column() == 0:
			c.skipLine()
		case c.atDocumentMarker():
			if b == '-' {
				c.values++
			}
			c.blocks, c.offset = c.blocks[:1], c.offset+len("---")
		case len(c.flows) > 0:
			c.flowToken(b)
		default:
			c.blockToken(b)
		}
	}
}

func (c *counter) blockToken(b byte) {
	for c.block().column > c.column() {
		c.blocks = c.blocks[:len(c.blocks)-1]
	}
	if b != '-' && b != '?' && b != ':' || !isSpace(c.peek(1)) {
		if c.keyColumn < 0 {
			c.keyColumn = c.column()
		}
		c.value(b)
		return
	}
	column := c.column()
	if b == ':' && c.keyColumn >= 0 {
		column = c.keyColumn
	}
	if column > c.block().column {
		c.blocks = append(c.blocks, blockCollection{column: column})
	}
	block := c.block()
	if b == '-' {
		c.values, block.items = c.values+1, block.items+1
	} else if block.items = 0; b == '?' || c.keyColumn >= 0 { // a colon with no key before it ends what ? began
		c.values, block.keys = c.values+2, block.keys+1
	}
	c.widest, c.keyColumn = max(c.widest, block.keys, block.items), -1
	c.offset++
}

func (c *counter) flowToken(b byte) {
	flow := &c.flows[len(c.flows)-1]
	switch b {
	case ']', '}':
		c.flows, c.offset = c.flows[:len(c.flows)-1], c.offset+1
		return
	case ',':
		flow.inEntry, flow.inPair, c.offset = false, false, c.offset+1
		return
	}
	if !flow.inEntry {
		flow.inEntry, flow.entries, c.values = true, flow.entries+1, c.values+1
		if c.widest = max(c.widest, flow.entries); flow.mapping {
			flow.inPair, c.values = true, c.values+1
		}
	}
	if b != '?' && b != ':' {
		c.value(b)
		return
	}
	if c.offset++; !flow.inPair { // as in [a: b]
		flow.inPair, c.values = true, c.values+2
	}
}

// value skips a scalar, an anchor, an alias or a tag, or opens a bracket.
func (c *counter) value(b byte) {
	switch b {
	case '[', '{':
		c.flows, c.offset = append(c.flows, flowCollection{mapping: b == '{'}), c.offset+1
	case '"', '\'':
		c.skipQuoted(b)
	case '|', '>':
		c.skipBlockScalar()
	case '&', '*':
		for c.offset++; !isSpace(c.peek(0)) && strings.IndexByte("?:,]}", c.peek(0)) < 0; {
			c.offset++
		}
	case '!':
		for !isSpace(c.peek(0)) {
			c.offset++
		}
	default:
		c.skipPlain()
	}
}

// skipQuoted skips a quoted scalar. It treats a doubled single quote as the start of a second scalar, which does
// not change the count.
func (c *counter) skipQuoted(quote byte) {
	for c.advance(); c.offset < len(c.text) && c.peek(0) != quote; c.advance() {
		if quote == '"' && c.peek(0) == '\\' {
			c.advance()
		}
	}
	c.advance()
}

// skipPlain skips a plain scalar, including later lines that are indented more than the enclosing collection.
func (c *counter) skipPlain() {
	inFlow := len(c.flows) > 0
	for c.advance(); c.offset < len(c.text); c.advance() {
		switch b := c.peek(0); {
		case isSpace(b):
		case b == ':' && isSpace(c.peek(1)), b == '#' && isSpace(c.peek(-1)), c.atDocumentMarker(),
			inFlow && strings.IndexByte(",?[]{}", b) >= 0, !inFlow && c.column() <= c.block().column:
			return
		}
	}
}

func (c *counter) skipBlockScalar() {
	indent := 0
	for c.offset++; strings.IndexByte("+-123456789", c.peek(0)) >= 0; c.offset++ {
		if digit := c.peek(0); digit >= '1' {
			indent = max(c.block().column, 0) + int(digit-'0')
		}
	}
	least := max(c.block().column+1, 1)
	for c.skipLine(); c.offset < len(c.text); c.skipLine() {
		for c.advance(); c.peek(0) == ' '; {
			c.offset++
		}
		if least = max(least, c.column()); c.peek(0) == '\n' {
			continue
		}
		if indent == 0 {
			indent = least
		}
		if c.column() < indent {
			return
		}
	}
}

func (c *counter) atDocumentMarker() bool {
	return c.column() == 0 && (strings.HasPrefix(c.text[c.offset:], "---") || strings.HasPrefix(c.text[c.offset:], "...")) && isSpace(c.peek(3))
}

func (c *counter) block() *blockCollection { return &c.blocks[len(c.blocks)-1] }

func (c *counter) column() int { return c.offset - c.lineStart }

// peek returns the byte at an offset from the current one, or a newline past the end of the text.
func (c *counter) peek(ahead int) byte {
	if c.offset+ahead >= len(c.text) {
		return '\n'
	}
	return c.text[c.offset+ahead]
}

func (c *counter) advance() {
	if c.peek(0) == '\n' {
		c.lineStart, c.keyColumn = c.offset+1, -1
	}
	c.offset++
}

// skipLine stops before the line end.
func (c *counter) skipLine() {
	for c.peek(0) != '\n' {
		c.offset++
	}
}

// position returns the position of the last character that was read.
func (c *counter) position() Position {
	before := strings.TrimRight(c.text[:min(c.offset, len(c.text))], " \t\n")
	return Position{strings.Count(before, "\n") + 1, max(utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]), 1)}
}

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' }
