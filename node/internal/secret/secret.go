// Package secret turns a cluster's shared secrets into the keys of both its
// ports: AES keys for gossip, and a mutual TLS 1.3 identity for calls between
// members. There are no certificates to manage, since every member that has a
// secret derives the same one.
//
// The first secret is used and all are accepted, so three rolling deploys
// replace a secret with no member shut out: [old, new], then [new, old], then
// [new].
//
// The derivation is part of the protocol: members of different releases must
// agree on it. It does not slow down guessing, so a secret must be random.
package secret

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"strings"
)

const (
	minLen     = 16
	maxSecrets = 8
	keyLen     = 32 // for AES-256, and an ed25519 seed alike

	advice   = "make one with: openssl rand -base64 32"
	redacted = "secret.Keys(redacted)"
)

// Keys is what a member derives from its secrets. Printing or logging it shows
// none of them.
type Keys struct {
	// A function, because fmt prints the unexported fields of a struct that holds
	// Keys without asking Format, and it cannot see into a function.
	material func() material
}

type material struct {
	gossip   [][]byte
	tickets  [][]byte
	identity tls.Certificate
	trusted  *x509.CertPool
}

// Derive makes the keys of the named cluster from 1 to 8 secrets of at least 16
// bytes each. White space or a byte order mark around a secret, as a file may
// add, is no part of it. Errors name a secret only by its position.
func Derive(cluster string, secrets []string) (*Keys, error) {
	if len(secrets) == 0 {
		return nil, fmt.Errorf("no secret is given; %s", advice)
	}
	if len(secrets) > maxSecrets {
		return nil, fmt.Errorf("%d secrets are given, and the limit is %d", len(secrets), maxSecrets)
	}
	m := material{trusted: x509.NewCertPool()}
	for i, secret := range secrets {
		secret = strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff"))
		which := fmt.Sprintf("secret %d of %d", i+1, len(secrets))
		if secret == "" {
			return nil, fmt.Errorf("%s is empty; %s", which, advice)
		}
		if len(secret) < minLen {
			return nil, fmt.Errorf("%s is shorter than %d bytes; %s", which, minLen, advice)
		}
		if err := m.add(cluster, secret); err != nil {
			return nil, fmt.Errorf("%s: %w", which, err)
		}
	}
	return &Keys{material: func() material { return m }}, nil
}

func (m *material) add(cluster, secret string) error {
	gossipKey, err := expand(secret, "gossip", cluster)
	if err != nil {
		return err
	}
	ticketKey, err := expand(secret, "ticket", cluster)
	if err != nil {
		return err
	}
	seed, err := expand(secret, "peer", cluster)
	if err != nil {
		return err
	}
	authority, identity, err := certificates(seed)
	if err != nil {
		return err
	}
	if len(m.gossip) == 0 {
		m.identity = identity
	}
	m.gossip, m.tickets = append(m.gossip, gossipKey), append(m.tickets, ticketKey)
	m.trusted.AddCert(authority)
	return nil
}

// expand gives an unrelated key for each purpose and cluster. No purpose has a
// slash in it, so no two pairs read the same.
func expand(secret, purpose, cluster string) ([]byte, error) {
	return hkdf.Key(sha256.New, []byte(secret), []byte("ringfence/v1"), purpose+"/"+cluster, keyLen)
}

// Gossip returns a copy of memberlist's keys, one for each secret, in order.
func (k *Keys) Gossip() [][]byte {
	var keys [][]byte
	for _, key := range k.material().gossip {
		keys = append(keys, bytes.Clone(key))
	}
	return keys
}

// Tickets returns the keys that sign tickets, one for each secret, in order. The caller
// must not change them.
func (k *Keys) Tickets() [][]byte { return k.material().tickets }

// Format hides the keys from fmt, whatever the verb.
func (Keys) Format(f fmt.State, _ rune) { fmt.Fprint(f, redacted) }

// LogValue hides the keys from slog.
func (Keys) LogValue() slog.Value { return slog.StringValue(redacted) }
