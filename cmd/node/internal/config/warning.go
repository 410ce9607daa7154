package config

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

// warnf notes a Warning. An alias can lead the reader past one place many times, which
// is still one mistake.
func (r *Rules) warnf(at position, format string, args ...any) {
	w := Warning{Line: at.line, Column: at.column, Cause: fmt.Sprintf(format, args...)}
	if len(r.Warnings) < maxWarnings && !slices.Contains(r.Warnings, w) {
		r.Warnings = append(r.Warnings, w)
	}
}
