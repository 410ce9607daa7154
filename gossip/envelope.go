package gossip

import (
	"crypto/aes"
	"crypto/cipher"

	"github.com/hashicorp/memberlist"
)

const (
	sealVersion     = 1 // then a nonce, and AES-GCM bound to the label
	labelHeaderLen  = 2 // a type and a length, before the label
	streamHeaderLen = 5 // a type and a length, before the seal
)

// An envelope is what memberlist puts round a message: the label and, with
// keys, a seal. memberlist has no hook for it, so envelope_test.go holds this
// file and probes.go against the real one.
type envelope struct {
	label string
	aead  cipher.AEAD // nil without keys
}

func newEnvelope(label string, keys [][]byte) (envelope, error) {
	if len(keys) == 0 {
		return envelope{label: label}, nil
	}
	block, err := aes.NewCipher(keys[0])
	if err != nil {
		return envelope{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return envelope{label: label, aead: aead}, err
}

func (e envelope) wrap(msg []byte) ([]byte, error) {
	if e.aead != nil {
		msg = e.aead.Seal([]byte{sealVersion}, nil, msg, []byte(e.label))
	}
	return memberlist.AddLabelHeaderToPacket(msg, e.label)
}

// unwrap opens a packet of our own.
func (e envelope) unwrap(packet []byte) ([]byte, error) {
	msg, _, err := memberlist.RemoveLabelHeaderFromPacket(packet)
	if err != nil || e.aead == nil {
		return msg, err
	}
	return e.aead.Open(nil, nil, skip(msg, 1), []byte(e.label))
}

func (e envelope) labelLen() int { return labelHeaderLen + len(e.label) }

// pinVersion restores the seal's version byte, if it falls within b. The seal
// does not cover that byte, and memberlist panics on a true message in which
// it has become 0.
func (e envelope) pinVersion(b []byte, offset int) {
	if e.aead != nil && 0 <= offset && offset < len(b) && b[offset] == 0 {
		b[offset] = sealVersion
	}
}

func skip(b []byte, n int) []byte { return b[min(n, len(b)):] }
