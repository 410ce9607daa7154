package yamlfile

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
	MaxBytes     = 1 << 20
	MaxTokens    = 50_000
	maxDepth     = 16
	maxPathBytes = 2048   // of the names that lead to one value
	maxValues    = 50_000 // with every alias written out
)

// Kind is the shape of a Value.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
)

// Position is a place in a file.
type Position struct{ Line, Column int }

func positionOf(t *token.Token) Position {
	if t == nil || t.Position == nil {
		return Position{1, 1}
	}
	return Position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// Errorf makes an [Error] at p.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{Line: p.Line, Column: p.Column, Cause: fmt.Sprintf(format, args...)}
}

// Value is a piece of YAML with its aliases resolved. A scalar is the text as it was
// written: 007 and true mean nothing until a field asks for a number or a truth.
type Value struct {
	Position
	Kind  Kind
	Text  string
	items []*Value
	Pairs []Pair
}

// Pair is one entry of a mapping.
type Pair struct{ Name, Value *Value }

// readTree turns a file's bytes into the value of its one document.
func readTree(data []byte) (*Value, error) {
	start := Position{1, 1}
	if len(data) > MaxBytes {
		return nil, start.Errorf("the file is over the limit of %d bytes", MaxBytes)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil {
		return nil, start.Errorf("%v", err)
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
		return nil, positionOf(syntax.GetToken()).Errorf("bad YAML: %s", notation.Printable(syntax.GetMessage()))
	} else if err != nil {
		return nil, start.Errorf("bad YAML: %s", notation.Printable(err.Error()))
	}
	var body ast.Node
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, positionOf(doc.Body.GetToken()).Errorf("a second YAML document starts here; the file must be one")
		}
		body = doc.Body
	}
	if body == nil {
		return nil, start.Errorf("the file is empty")
	}
	return (&treeBuilder{anchors: map[string]anchor{}}).build(body)
}

func checkEncoding(text string) error {
	at := Position{1, 1}
	for _, r := range text {
		switch r {
		case utf8.RuneError, 0:
			return at.Errorf("this is not UTF-8 text: save the file as UTF-8")
		case '\n':
			at = Position{at.Line + 1, 1}
		default:
			at.Column++
		}
	}
	return nil
}

// checkSpaces names what looks like a space, and to YAML is not one.
func checkSpaces(tokens token.Tokens) error {
	for _, t := range tokens {
		switch {
		case t.Type == token.InvalidType && strings.Contains(t.Error, "\t"):
			return positionOf(t).Errorf("bad YAML: indent with spaces, not tabs")
		case t.Type == token.StringType && strings.Contains(t.Value, "\u00a0"):
			return positionOf(t).Errorf("bad YAML: this has a no-break space (U+00A0); type an ordinary space in its place")
		}
	}
	return nil
}

// checkShape bounds the number of tokens, and how deep they nest.
func checkShape(tokens token.Tokens) error {
	if len(tokens) > MaxTokens {
		return positionOf(tokens[MaxTokens]).Errorf("the file is over the limit of %d YAML tokens", MaxTokens)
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
			return positionOf(t).Errorf("the nesting is over the limit of %d levels", maxDepth)
		}
		if open[len(open)-1].path > maxPathBytes {
			return positionOf(t).Errorf("the names that lead here are over the limit of %d bytes", maxPathBytes)
		}
	}
	return nil
}

type treeBuilder struct {
	anchors map[string]anchor
	values  int
}

type anchor struct {
	value  *Value
	values int
}

func (b *treeBuilder) count(at Position, values int) error {
	if b.values += values; b.values > maxValues {
		return at.Errorf("with its aliases written out, the file is over the limit of %d values", maxValues)
	}
	return nil
}

func (b *treeBuilder) build(n ast.Node) (*Value, error) {
	v := &Value{Position: positionOf(n.GetToken())}
	if err := b.count(v.Position, 1); err != nil {
		return nil, err
	}
	switch n := n.(type) {
	case *ast.NullNode:
		if n.Token.Type != token.ImplicitNullType {
			v.Text = n.Token.Value
		}
	case *ast.LiteralNode:
		v.Kind, v.Text = Scalar, n.Value.Value
	case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode, *ast.InfinityNode, *ast.NanNode:
		v.Kind, v.Text = Scalar, n.GetToken().Value
	case *ast.SequenceNode:
		v.Kind = List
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
			return nil, v.Errorf("no anchor named %.64q ends before this alias", name)
		}
		return a.value, b.count(v.Position, a.values)
	default:
		return nil, v.Errorf("YAML of the kind %s has no meaning here; if this is text, put it in quotes", n.Type())
	}
	return v, nil
}

func (b *treeBuilder) mapping(v *Value, entries []*ast.MappingValueNode) (*Value, error) {
	v.Kind = Mapping
	seen := map[string]Position{}
	var merged []*Value
	for _, entry := range entries {
		built, err := b.build(entry.Value)
		if err != nil {
			return nil, err
		}
		if entry.Key.IsMergeKey() {
			merged = append(merged, built.Elements()...)
			continue
		}
		name, err := b.build(entry.Key)
		if err != nil {
			return nil, err
		}
		if name.Text == "" {
			return nil, name.Errorf("a name must be text, and not empty")
		}
		if first, ok := seen[name.Text]; ok {
			return nil, name.Errorf("%.64q is a duplicate: it is also on line %d", name.Text, first.Line)
		}
		seen[name.Text] = name.Position
		v.Pairs = append(v.Pairs, Pair{name, built})
	}
	if len(v.Pairs) > 0 {
		v.Position = v.Pairs[0].Name.Position
	}
	for _, source := range merged {
		if source.Kind != Mapping {
			return nil, source.Errorf("only a mapping can be merged with <<")
		}
		for _, p := range source.Pairs {
			if _, ok := seen[p.Name.Text]; !ok {
				seen[p.Name.Text] = p.Name.Position
				v.Pairs = append(v.Pairs, p)
			}
		}
	}
	return v, nil
}

// Elements reads v as a list, which may be one value without brackets.
func (v *Value) Elements() []*Value {
	if v.Kind == List || v.Kind == Null {
		return v.items
	}
	return []*Value{v}
}
