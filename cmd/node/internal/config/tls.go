package config

import (
	"cmp"
	"errors"
	"strings"

	"github.com/ringfence/ringfence/internal/yamlfile"
)

// TLS names the PEM files of one listener. The zero value is a listener without TLS.
type TLS struct {
	CertFile, KeyFile string
	ClientCAFile      string // if set, a caller must show a certificate that it signed
}

// ListenerTLS is the TLS of each listener.
type ListenerTLS struct{ HTTP, GRPC, Admin TLS }

func (t *TLS) fields(file func(string) (string, error)) yamlfile.Fields {
	return yamlfile.Fields{
		"cert_file":      yamlfile.One(&t.CertFile, file),
		"key_file":       yamlfile.One(&t.KeyFile, file),
		"client_ca_file": yamlfile.One(&t.ClientCAFile, file),
	}
}

func (t TLS) check() error {
	if t != (TLS{}) && (t.CertFile == "" || t.KeyFile == "") {
		return errors.New("both cert_file and key_file are needed")
	}
	return nil
}

// reader reads the files that the listeners share, and then what each changes of them.
func (l *ListenerTLS) reader(file func(string) (string, error)) yamlfile.Reader {
	return func(v *yamlfile.Value) error {
		var shared TLS
		listeners := []struct {
			name string
			tls  *TLS
			own  *yamlfile.Value
		}{{name: "http", tls: &l.HTTP}, {name: "grpc", tls: &l.GRPC}, {name: "admin", tls: &l.Admin}}
		f := shared.fields(file)
		for i, each := range listeners {
			f[each.name] = func(v *yamlfile.Value) error { listeners[i].own = v; return nil }
		}
		if err := f.Read(v); err != nil {
			return err
		}
		if len(v.Pairs) == 0 {
			return errors.New("both cert_file and key_file are needed; for no TLS, leave this field out")
		}
		for _, each := range listeners {
			if each.own != nil && each.own.Kind == yamlfile.Scalar && strings.EqualFold(strings.TrimSpace(each.own.Text), Off) {
				continue
			}
			*each.tls = shared
			if each.own != nil {
				if each.own.Kind != yamlfile.Mapping {
					return each.own.Errorf(`%s must be "off", or a mapping such as {cert_file: a.pem, key_file: a.key}`, each.name)
				}
				if err := each.tls.fields(file).Read(each.own); err != nil {
					return err
				}
			}
			if err := each.tls.check(); err != nil {
				return cmp.Or(each.own, v).Errorf("%v for the %s listener", err, each.name)
			}
		}
		return nil
	}
}

func (t TLS) settings(listener string) []Setting {
	prefix := "tls." + listener
	return []Setting{
		{prefix + ".cert_file", t.CertFile},
		{prefix + ".key_file", t.KeyFile},
		{prefix + ".client_ca_file", t.ClientCAFile},
	}
}
