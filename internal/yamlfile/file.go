// Package yamlfile reads a YAML file that people write, strictly and within bounds. Every fault
// in it is an [Error], with a line, a column and a cause.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// Error is a fault at one place in a file. It never quotes the line, which may hold a secret.
type Error struct {
	File         string
	Line, Column int
	Cause        string

	named bool // Cause starts with the innermost field's name
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, e.Cause)
}

// Read gives a file's bytes, and which file the path led to. It stops just past the
// size that Parse accepts.
func Read(path string) ([]byte, os.FileInfo, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	return data, info, err
}

// Parse has read take the contents of the file at path. It puts the path on an Error, and on
// the warnings that read has noted, which it sorts by line.
func Parse(path string, data []byte, warnings *Warnings, read Reader) error {
	root, err := readTree(data)
	if err == nil {
		err = read(root)
	}
	if e, ok := errors.AsType[*Error](err); ok {
		e.File = path
	}
	for i := range *warnings {
		(*warnings)[i].File = path
	}
	slices.SortStableFunc(*warnings, func(a, b Warning) int { return a.Line - b.Line })
	return err
}
