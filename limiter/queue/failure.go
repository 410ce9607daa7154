package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// These bound a failure's text, and the errors within it that can be found.
const (
	maxErrorText = 16 << 10
	maxMarks     = 64
)

// failure is an error as it travels between members.
type failure struct {
	Text  string
	Marks []uint64    // of the error, and of those that it wraps
	Panic *PanicError `json:",omitempty"`
}

func (f *failure) Error() string        { return f.Text }
func (f *failure) Is(target error) bool { return slices.Contains(f.Marks, mark(target)) }

func (f *failure) Unwrap() error {
	if f.Panic == nil {
		return nil
	}
	return f.Panic
}

// mark is the same for a sentinel error in every process.
func mark(err error) uint64 { return xxhash.Sum64String(fmt.Sprintf("%T %v", err, err)) }

// describe gives nil for nil.
func describe(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: clip(fmt.Sprint(err))}
	if p, ok := errors.AsType[*PanicError](err); ok {
		f.Panic = &PanicError{Func: p.Func, Stack: []byte(clip(string(p.Stack)))}
		if p.Value != nil {
			f.Panic.Value = clip(fmt.Sprint(p.Value))
		}
	}
	// Package net's errors match these without wrapping them.
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			f.Marks = append(f.Marks, mark(ended))
		}
	}
	f.note(err)
	return f
}

func (f *failure) note(err error) {
	if err == nil || len(f.Marks) >= maxMarks {
		return
	}
	f.Marks = append(f.Marks, mark(err))
	switch err := err.(type) { //nolint:errorlint // this is the walk that errors.Is makes
	case *failure:
		f.Marks = append(f.Marks, err.Marks[:min(len(err.Marks), maxMarks-len(f.Marks))]...)
	case interface{ Unwrap() error }:
		f.note(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, wrapped := range err.Unwrap() {
			f.note(wrapped)
		}
	}
}

func clip(text string) string { return text[:min(len(text), maxErrorText)] }
