package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ringfence/ringfence/internal/notation"
)

// The YAML parser's time and memory grow faster than its input, so these are checked
// before it runs, all but maxValues.
const (
	maxFileBytes = 1 << 20
	maxTokens    = 50_000
	maxDepth     = 16
	maxPathBytes = 2048   // of the names that lead to one value
	maxValues    = 50_000 // with every alias written out
)

type kind uint8

const (
	null kind = iota
	scalar
	list
	mapping
)

type position struct{ line, column int }

func positionOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{1, 1}
	}
	return position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

func (p position) errorf(format string, args ...any) error {
	return &Error{Line: p.line, Column: p.column, Cause: fmt.Sprintf(format, args...)}
}

// value is a piece of YAML with its aliases resolved. A scalar is the text as it was
// written: 007 and true mean nothing until a field asks for a number or a truth.
type value struct {
	position
	kind  kind
	text  string
	items []*value
	pairs []pair
}

type pair struct{ name, value *value }

// readTree turns a file's bytes into the value of its one document.
func readTree(data []byte) (*value, error) {
	start := position{1, 1}
	if len(data) > maxFileBytes {
		return nil, start.errorf("the file is over the limit of %d bytes", maxFileBytes)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, start.errorf("%v", err)
	}
	// The lexer miscounts lines that end in CRLF, and refuses a tab on a blank line.
	text = regexp.MustCompile(`[ \t]*(\r\n?|\n)`).ReplaceAllLiteralString(text, "\n")
	if err := checkEncoding(text); err != nil {
		return nil, err
	}
	tokens := lexer.Tokenize(text)
	if err := cmp.Or(checkShape(tokens), checkSpaces(tokens)); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return nil, positionOf(syntax.GetToken()).errorf("bad YAML: %s", notation.Printable(syntax.GetMessage()))
	} else if err != nil {
		return nil, start.errorf("bad YAML: %s", notation.Printable(err.Error()))
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, positionOf(doc.Body.GetToken()).errorf("a second YAML document starts here; the file must be one")
		}
		body = doc.Body
	}
	if body == nil {
		return nil, start.errorf("the file is empty")
	}
	return (&treeBuilder{anchors: map[string]anchor{}}).build(body)
}

func checkEncoding(text string) error {
	at := position{1, 1}
	for _, r := range text {
		switch r {
		case utf8.RuneError, 0:
			return at.errorf("this is not UTF-8 text: save the file as UTF-8")
		case '\n':
			at = position{at.line + 1, 1}
		default:
			at.column++
		}
	}
	return nil
}

// checkSpaces names what looks like a space, and to YAML is not one.
func checkSpaces(tokens token.Tokens) error {
	for _, t := range tokens {
		switch {
		case t.Type == token.InvalidType && strings.Contains(t.Error, "\t"):
			return positionOf(t).errorf("bad YAML: indent with spaces, not tabs")
		case t.Type == token.StringType && strings.Contains(t.Value, "\u00a0"):
			return positionOf(t).errorf("bad YAML: this has a no-break space (U+00A0); type an ordinary space in its place")
		}
	}
	return nil
}

// checkShape bounds the number of tokens, and how deep they nest.
func checkShape(tokens token.Tokens) error {
	if len(tokens) > maxTokens {
		return positionOf(tokens[maxTokens]).errorf("the file is over the limit of %d YAML tokens", maxTokens)
	}
	type level struct {
		column  int // of a name or a dash; 0 for a bracket
		path    int
		bracket bool
	}
	open := []level{{bracket: true}}
	// closeTo ends the names and list items that are not to the left of column.
	closeTo := func(column int) {
		for top := open[len(open)-1]; !top.bracket && top.column >= column; top = open[len(open)-1] {
			open = open[:len(open)-1]
		}
	}
	brackets := 0
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
			open = append(open, level{path: open[len(open)-1].path, bracket: true})
		case token.SequenceEndType, token.MappingEndType:
			if brackets > 0 {
				closeTo(0)
				brackets, open = brackets-1, open[:len(open)-1]
			}
		case token.CollectEntryType:
			closeTo(0)
		case token.SequenceEntryType, token.MappingKeyType:
			closeTo(t.Position.Column + 1)
			if top := open[len(open)-1]; top.column != t.Position.Column {
				open = append(open, level{column: t.Position.Column, path: top.path})
			}
		case token.MappingValueType:
			name := tokens[max(i-1, 0)]
			closeTo(name.Position.Column)
			open = append(open, level{column: name.Position.Column, path: open[len(open)-1].path + len(name.Value)})
		}
		if len(open)-1 > maxDepth {
			return positionOf(t).errorf("the nesting is over the limit of %d levels", maxDepth)
		}
		if open[len(open)-1].path > maxPathBytes {
			return positionOf(t).errorf("the names that lead here are over the limit of %d bytes", maxPathBytes)
		}
	}
	return nil
}

type treeBuilder struct {
	anchors map[string]anchor
	values  int
}

type anchor struct {
	value  *value
	values int
}

func (b *treeBuilder) count(at position, values int) error {
	if b.values += values; b.values > maxValues {
		return at.errorf("with its aliases written out, the file is over the limit of %d values", maxValues)
	}
	return nil
}

func (b *treeBuilder) build(n ast.Node) (*value, error) {
	v := &value{position: positionOf(n.GetToken())}
	if err := b.count(v.position, 1); err != nil {
		return nil, err
	}
	switch n := n.(type) {
	case *ast.NullNode:
		if n.Token.Type != token.ImplicitNullType {
			v.text = n.Token.Value
		}
	case *ast.LiteralNode:
		v.kind, v.text = scalar, n.Value.Value
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		v.kind, v.text = scalar, n.GetToken().Value
	case *ast.SequenceNode:
		v.kind = list
		for _, item := range n.Values {
			built, err := b.build(item)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, built)
		}
	case *ast.MappingNode:
		return b.mapping(v, n.Values)
	case *ast.MappingValueNode:
		return b.mapping(v, []*ast.MappingValueNode{n})
	case *ast.AnchorNode:
		before := b.values
		built, err := b.build(n.Value)
		b.anchors[n.Name.GetToken().Value] = anchor{built, b.values - before}
		return built, err
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		a, ok := b.anchors[name]
		if !ok {
			return nil, v.errorf("no anchor named %.64q ends before this alias", name)
		}
		return a.value, b.count(v.position, a.values)
	default:
		return nil, v.errorf("YAML of the kind %s has no meaning here; if this is text, put it in quotes", n.Type())
	}
	return v, nil
}

func (b *treeBuilder) mapping(v *value, entries []*ast.MappingValueNode) (*value, error) {
	v.kind = mapping
	seen := map[string]position{}
	var merged []*value
	for _, entry := range entries {
		built, err := b.build(entry.Value)
		if err != nil {
			return nil, err
		}
		if entry.Key.IsMergeKey() {
			merged = append(merged, built.elements()...)
			continue
		}
		name, err := b.build(entry.Key)
		if err != nil {
			return nil, err
		}
		if name.text == "" {
			return nil, name.errorf("a name must be text, and not empty")
		}
		if first, ok := seen[name.text]; ok {
			return nil, name.errorf("%.64q is a duplicate: it is also on line %d", name.text, first.line)
		}
		seen[name.text] = name.position
		v.pairs = append(v.pairs, pair{name, built})
	}
	if len(v.pairs) > 0 {
		v.position = v.pairs[0].name.position
	}
	for _, source := range merged {
		if source.kind != mapping {
			return nil, source.errorf("only a mapping can be merged with <<")
		}
		for _, p := range source.pairs {
			if _, ok := seen[p.name.text]; !ok {
				seen[p.name.text] = p.name.position
				v.pairs = append(v.pairs, p)
			}
		}
	}
	return v, nil
}

// elements reads v as a list, which may be one value without brackets.
func (v *value) elements() []*value {
	if v.kind == list || v.kind == null {
		return v.items
	}
	return []*value{v}
}
