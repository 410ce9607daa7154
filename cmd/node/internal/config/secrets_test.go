package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSecrets(t *testing.T) {
	const first, second = "hunter2-0123456789", "hunter2-abcdefghij"
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "secrets")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	type env = map[string]string
	for name, c := range map[string]struct {
		env     env
		file    string
		want    []string
		failure string
	}{
		"none":                   {},
		"variable":               {env: env{"": first + " , " + second}, want: []string{first, second}},
		"file from Windows":      {file: write("\ufeff" + first + "\r\n\r\n" + second + ",x\r\n"), want: []string{first, second + ",x"}},
		"variable beats file":    {env: env{"": first}, file: write(second), want: []string{first}},
		"named file beats file":  {env: env{"_FILE": write(first)}, file: write(second), want: []string{first}},
		"empty variable":         {env: env{"": ""}, failure: "openssl rand"},
		"empty file":             {file: write("\n"), failure: "openssl rand"},
		"comment":                {file: write("# hunter2, since January\n" + first), failure: "no comments"},
		"short":                  {env: env{"": first + ",hunter2"}, failure: "under 16 bytes"},
		"secret given as a file": {env: env{"_FILE": first}, failure: "reading the file"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, suffix := range []string{"", "_FILE"} {
				value, set := c.env[suffix]
				if t.Setenv(secretsVariable+suffix, value); !set {
					os.Unsetenv(secretsVariable + suffix)
				}
			}
			got, err := Secrets(c.file)
			if !slices.Equal(got, c.want) || (err != nil) != (c.failure != "") {
				t.Fatalf("got %q, %v; want %q", got, err, c.want)
			}
			if err != nil && (!strings.Contains(err.Error(), c.failure) || strings.Contains(err.Error(), "hunter2")) {
				t.Errorf("got %q, want %q and no secret", err, c.failure)
			}
		})
	}
}

func TestTokens(t *testing.T) {
	const a, b, c = "hunter2-aaaaaaaaaa", "hunter2-bbbbbbbbbb", "hunter2-cccccccccc"
	for _, test := range []struct {
		given   Tokens
		failure string
	}{
		{given: Tokens{}},
		{given: Tokens{a, b, c}},
		{given: Tokens{Check: c}},
		{Tokens{Read: b}, "needs an admin token"},
		{Tokens{Admin: a, Read: a}, "must differ"},
		{Tokens{Admin: a, Check: a}, "must differ"},
		{Tokens{a, b, b}, "must differ"},
		{Tokens{Check: c + " " + c}, "the check token must be one word"},
	} {
		for _, from := range []string{"variables", "files"} {
			t.Run(from, func(t *testing.T) {
				give := func(variable, token string) (file string) {
					switch {
					case token == "":
					case from == "variables":
						t.Setenv(variable, token)
					default:
						file = filepath.Join(t.TempDir(), "token")
						if err := os.WriteFile(file, []byte(token+"\r\n"), 0o600); err != nil {
							t.Fatal(err)
						}
					}
					return file
				}
				got, err := Process{
					AdminTokenFile: give("RINGFENCE_ADMIN_TOKEN", test.given.Admin),
					ReadTokenFile:  give("RINGFENCE_READ_TOKEN", test.given.Read),
					CheckTokenFile: give("RINGFENCE_CHECK_TOKEN", test.given.Check),
				}.Tokens()
				if test.failure == "" && (err != nil || got != test.given) {
					t.Errorf("got %v, %v; want %v", got, err, test.given)
				}
				if test.failure != "" && (err == nil || !strings.Contains(err.Error(), test.failure) || strings.Contains(err.Error(), "hunter2")) {
					t.Errorf("got %v, want %q and no secret", err, test.failure)
				}
			})
		}
	}
}
