package notation

import (
	"strings"
	"testing"
)

func TestCellsStayTextAndReadBack(t *testing.T) {
	kept := []string{"acme", "Acme, Inc.", `say "hi"`, "zoë@example.com", "東京", "cus_007", "may", "3f2a9c1e-77b0-4e55-9d3c-000000000001"}
	escaped := []string{
		"=1+1", "+cmd", "-x", "@SUM(A1)", "＝A1", "'x", `"x`, "#N/A", "a;=1+1", "\t=1", " x", "x ", "two\nlines", "a\r", "\xff", "esc:x",
		"007", "42", "12345678901234567890", "1e5", "1,5", "50%", "$5", "(5)", "192.168.100.200", "1/2", "2026-01-31T10:00:00Z", "9:30 PM", "SEPT1", "3-Mar", "True",
	}
	for _, key := range kept {
		if got := Cell(key); got != key {
			t.Errorf("Cell(%q) = %q", key, got)
		}
	}
	for _, key := range escaped {
		cell := Cell(key)
		if back, err := ParseKey(cell); err != nil || back != key || !strings.HasPrefix(cell, "esc:") || strings.ContainsAny(cell, "=;,\" \t\r\n") {
			t.Errorf("Cell(%q) = %q, which reads as %q, %v", key, cell, back, err)
		}
	}
}
