package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/policyfile"
)

func TestAServiceOpensTheDaemonsFileAndIsToldWhatItIgnores(t *testing.T) {
	_, err := Parse("r.yaml", []byte("unknown: 1"))
	_, listed, _ := strings.Cut(err.Error(), "the fields here are ")
	fields := strings.Split(listed, ", ")
	path := filepath.Join(t.TempDir(), "r.yaml")
	if err := os.WriteFile(path, []byte(strings.Join(fields, ": {}\n")+": {}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	set, err := policyfile.Open(t.Context(), limiter.NewLocal(limiter.LocalConfig{}), path)
	if err != nil {
		t.Fatal(err)
	}
	if got := set.Warnings(); len(got) != len(fields)-1 {
		t.Errorf("the fields %q gave the warnings %q, want one for each but policies", fields, got)
	}
}
