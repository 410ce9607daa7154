// Package spec says what a limit and a policy are: their bounds, their text, and the calendar.
// It knows nothing of any key.
package spec
