package yamlfile

import (
	"fmt"
	"slices"
)

const maxWarnings = 100

// Warning is a mistake at one place in a file that is put in force all the same,
// because files that once opened must go on opening.
type Warning struct {
	File         string
	Line, Column int
	Cause        string
}

func (w Warning) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", w.File, w.Line, w.Column, w.Cause)
}

// Warnings are those of one file.
type Warnings []Warning

// Addf notes a Warning. An alias can lead the reader past one place many times, which
// is still one mistake.
func (ws *Warnings) Addf(at Position, format string, args ...any) {
	w := Warning{Line: at.Line, Column: at.Column, Cause: fmt.Sprintf(format, args...)}
	if len(*ws) < maxWarnings && !slices.Contains(*ws, w) {
		*ws = append(*ws, w)
	}
}
