package server

import (
	"fmt"
	"net"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
)

// checkExposure refuses a listener that would serve strangers on other machines.
func checkExposure(p config.Process, tokens config.Tokens) error {
	if tokens.Admin == "" && beyondLoopback(p.Admin) {
		return fmt.Errorf("admin on %s reaches beyond loopback, so it needs a token: set RINGFENCE_ADMIN_TOKEN or admin_token_file", p.Admin)
	}
	_, decisions, envoy := endpointsOf(p)
	for _, e := range []endpoint{decisions, envoy} {
		if tokens.Check == "" && e.tls.ClientCAFile == "" && !p.Insecure && beyondLoopback(e.addr) {
			return fmt.Errorf("%s on %s reaches beyond loopback, where anybody could spend any key's quota: "+
				"set RINGFENCE_CHECK_TOKEN or tls.client_ca_file, or --insecure on a network that you trust", e.name, e.addr)
		}
	}
	return nil
}

// beyondLoopback resolves addr as net.Listen does. A name that cannot be resolved counts as beyond.
func beyondLoopback(addr string) bool {
	if addr == config.Off {
		return false
	}
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	return err != nil || !resolved.IP.IsLoopback()
}
