package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

const (
	secretsVariable = "RINGFENCE_SECRETS"
	minSecretBytes  = 16
)

// Secrets reads the cluster's secrets from the environment or, failing that, from
// file, which may be "".
func Secrets(file string) ([]string, error) {
	return readSecrets(secretsVariable, file)
}

// AdminToken is like Secrets, for the admin listener's bearer token. It is "" if
// there is none.
func AdminToken(file string) (string, error) {
	return readToken("admin", file)
}

// ReadToken is like AdminToken, for the token that may only read the admin listener.
func ReadToken(file string) (string, error) {
	return readToken("read", file)
}

// CheckToken is like AdminToken, for the token of the http and grpc listeners.
func CheckToken(file string) (string, error) {
	return readToken("check", file)
}

// Tokens are the listeners' bearer tokens. One that is not set is "".
type Tokens struct{ Admin, Read, Check string }

// Tokens reads every token. It refuses a set in which a lesser token would do all that a
// greater one does.
func (p Process) Tokens() (Tokens, error) {
	admin, adminErr := AdminToken(p.AdminTokenFile)
	read, readErr := ReadToken(p.ReadTokenFile)
	check, checkErr := CheckToken(p.CheckTokenFile)
	switch err := cmp.Or(adminErr, readErr, checkErr); {
	case err != nil:
		return Tokens{}, err
	case read != "" && admin == "":
		return Tokens{}, errors.New("a read token needs an admin token too, or anybody could write: set RINGFENCE_ADMIN_TOKEN or admin_token_file")
	case read != "" && (read == admin || read == check), check != "" && check == admin:
		return Tokens{}, errors.New("the admin, read and check tokens must differ, or each would allow what the other does")
	}
	return Tokens{admin, read, check}, nil
}

func readToken(kind, file string) (string, error) {
	tokens, err := readSecrets("RINGFENCE_"+strings.ToUpper(kind)+"_TOKEN", file)
	switch {
	case err != nil || len(tokens) == 0:
		return "", err
	case len(tokens) > 1 || strings.ContainsFunc(tokens[0], func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("the %s token must be one word of ASCII, with no commas", kind)
	}
	return tokens[0], nil
}

// readSecrets takes variable, split at commas, or else the lines of a file. Its errors
// say where a secret came from, and never what it is.
func readSecrets(variable, file string) ([]string, error) {
	text, set := os.LookupEnv(variable)
	from, separators := variable, ",\r\n"
	if file = cmp.Or(os.Getenv(variable+"_FILE"), file); text == "" && file != "" {
		var err error
		text, err = ReadText(file)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // the secret itself may have been given as the file's name
		}
		from, separators, set = "the file for "+variable, "\r\n", true
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", from, err)
		}
	}
	var secrets []string
	for s := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		s = strings.TrimSpace(s)
		// To take it as a secret would accept one that anybody can guess.
		if from != variable && strings.HasPrefix(s, "#") {
			return nil, fmt.Errorf("%s has a line that starts with #; it must hold secrets alone, with no comments", from)
		}
		if s != "" {
			secrets = append(secrets, s)
		}
	}
	short := func(s string) bool { return len(s) < minSecretBytes }
	if set && (len(secrets) == 0 || slices.ContainsFunc(secrets, short)) {
		return nil, fmt.Errorf("%s has a secret that is empty or under %d bytes; make one with: openssl rand -base64 32", from, minSecretBytes)
	}
	return secrets, nil
}
