package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/ringfence/ringfence/internal/notation"
)

// table lines up rows of text. Nothing in a cell can act on the terminal.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) *table {
	return &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
}

func (t *table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = notation.Printable(cell)
	}
	fmt.Fprintln(t, strings.Join(cells, "\t")) // Flush reports a failure
}

func printJSON[T any](w io.Writer, body T) error {
	data, err := json.MarshalIndent(body, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, printableJSON(data))
	return err
}

// printableJSON escapes the unprintable characters that JSON lets stand.
func printableJSON(data []byte) string {
	var out strings.Builder
	for _, r := range string(data) {
		if unicode.IsPrint(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
