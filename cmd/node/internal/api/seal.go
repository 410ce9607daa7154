package api

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

// seal is the key of a second signature on tickets, or nil for none. A cluster with no secrets
// signs with a key that anyone can derive, and a forged ticket refunds whatever it claims to have cost.
type seal []byte

func (c Config) ticketSeal() seal {
	if c.HasSecrets || c.Tokens.Admin == "" {
		return nil
	}
	return seal(c.Tokens.Admin).sum("ringfence/v1/ticket seal")
}

func (s seal) sum(text string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// close puts the signature after a dot, which no ticket has.
func (s seal) close(ticket string) string {
	if s == nil || ticket == "" {
		return ticket
	}
	return ticket + "." + base64.RawURLEncoding.EncodeToString(s.sum(ticket))
}

// open gives the ticket in text, and whether text is what close makes of it.
func (s seal) open(text string) (ticket string, genuine bool) {
	ticket, _, _ = strings.Cut(text, ".")
	return ticket, s == nil || hmac.Equal([]byte(text), []byte(s.close(ticket)))
}
