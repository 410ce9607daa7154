package server

import (
	"strings"
	"testing"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

func TestOpenListenersAreRefused(t *testing.T) {
	const tls = "tls: {cert_file: a, key_file: b"
	for _, c := range []struct {
		file    string
		tokens  config.Tokens
		refused string
	}{
		{},
		{file: `http: "localhost:1", grpc: "[::1]:1", admin: off`},
		{file: `http: ":1"`, refused: "http"},
		{file: `grpc: "[::]:1"`, refused: "grpc"},
		{file: `http: "10.0.0.1:1"`, tokens: config.Tokens{Admin: "a"}, refused: "http"},
		{file: `http: ":1", cluster: {insecure: true}`, refused: "http"},
		{file: `http: ":1", ` + tls + "}", refused: "http"},
		{file: `http: ":1", grpc: ":2", ` + tls + ", http: {client_ca_file: c}}", refused: "grpc"},
		{file: `http: ":1", grpc: ":2", ` + tls + ", client_ca_file: c}"},
		{file: `http: ":1", grpc: ":2"`, tokens: config.Tokens{Check: "c"}},
		{file: `http: ":1", grpc: ":2", insecure: true`},
		{file: `admin: ":1", insecure: true`, tokens: config.Tokens{Check: "c"}, refused: "admin"},
		{file: `admin: ":1"`, tokens: config.Tokens{Admin: "a"}},
	} {
		cfg, err := config.Parse("r.yaml", []byte("{policies: {}, "+c.file+"}"))
		check(t, err)
		err = checkExposure(cfg.Process, c.tokens)
		if (err != nil) != (c.refused != "") || err != nil && !strings.HasPrefix(err.Error(), c.refused+" on ") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
