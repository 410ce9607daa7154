package limiter

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/asn1"
	"encoding/base64"
	"slices"

	"github.com/ringfence/ringfence/internal/spec"
)

const (
	ticketVersion = 2
	// maxTicketBytes is above what 16 checks with the longest keys and limits come to.
	maxTicketBytes = 96 << 10
	signatureBytes = 16
)

// ticket is an admission in DER. Its text is the URL-safe base64 of a signature and that.
// Members of different releases read each other's, so only optional fields may be added.
type ticket struct {
	Version int
	Charges []ticketCharge
}

// ticketCharge has as much of its policy as Settle, Renew and Release need.
type ticketCharge struct {
	Policy, Key []byte
	Limits      [][]byte // as text
	Durable     bool
	FellBack    bool
	Admission   []byte // as package state encodes it
	Tenant      []byte `asn1:"optional"`
	// Own are the key's own limits, if it took slots under them. They say how soon to renew.
	Own [][]byte `asn1:"optional"`
}

// Ticket gives an admission as URL-safe text, which [Resume] turns back into one on any
// member. It is signed, but not encrypted: its reader can see the policy, the key and the tenant.
//
// It is "" for a denial, for an AllowAll of nothing, and for one whose checks are on
// backends that would refuse each other's tickets.
func (d Decision) Ticket() string {
	t, key := ticket{Version: ticketVersion}, []byte(nil)
	for i, check := range d.Checks() {
		c := &check.charge
		if !d.Allowed || c.limiter == nil {
			return ""
		}
		signer := (*c.limiter.ticketKeys)()[0]
		if i > 0 && !bytes.Equal(signer, key) {
			return ""
		}
		t.Charges, key = append(t.Charges, c.written(check.limits)), signer
	}
	if len(t.Charges) == 0 {
		return ""
	}
	body, _ := asn1.Marshal(t) // every value of these types has an encoding
	return base64.RawURLEncoding.EncodeToString(append(sign(key, body), body...))
}

func (c *charge) written(inForce *[]spec.Limit) ticketCharge {
	p := c.limiter.policy.Written()
	t := ticketCharge{Policy: []byte(p.Name), Key: []byte(c.key), Durable: p.Durable, FellBack: c.fellBack, Admission: c.admission.Append(nil)}
	if c.tenant != "" {
		t.Tenant = []byte(c.tenant)
	}
	if t.Limits = limitTexts(p.Limits); c.admission.Slots && inForce != &c.limiter.policy.Limits {
		t.Own = limitTexts(*inForce)
	}
	return t
}

func limitTexts(limits []spec.Limit) (texts [][]byte) {
	for _, l := range limits {
		texts = append(texts, []byte(l.String()))
	}
	return texts
}

func parseLimits(texts [][]byte) (limits []Limit, err error) {
	limits = make([]Limit, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		limits[i], err = ParseLimit(string(texts[i]))
	}
	return limits, err
}

func sign(key, body []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(body)
	return mac.Sum(nil)[:signatureBytes]
}

// Resume turns a ticket back into an admission, to Settle, Renew or Release. The Decision has no
// Usage. A ticket that was altered, or is another cluster's, is [ErrInvalid]. Where the
// cluster has Secrets, none can be forged.
func Resume(b Backend, ticket string) (Decision, error) {
	keys, err := ticketKeysOf(b)
	if err != nil {
		return Decision{}, err
	}
	t, err := readTicket(ticket, keys())
	if err != nil {
		return Decision{}, err
	}
	decisions := make([]Decision, len(t.Charges))
	for i := range decisions {
		if decisions[i], err = t.Charges[i].resume(b); err != nil {
			return Decision{}, spec.Invalid("ticket", "check %d: %v", i+1, err)
		}
	}
	if len(decisions) == 1 {
		return decisions[0], nil
	}
	return summarize(decisions), nil
}

func readTicket(text string, keys [][]byte) (t ticket, err error) {
	if len(text) > maxTicketBytes {
		return t, spec.Invalid("ticket", "%d bytes is over the limit of %d", len(text), maxTicketBytes)
	}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(text)
	signed := func(key []byte) bool { return hmac.Equal(raw[:signatureBytes], sign(key, raw[signatureBytes:])) }
	if err != nil || len(raw) < signatureBytes || !slices.ContainsFunc(keys, signed) {
		return t, spec.Invalid("ticket", "it was altered or cut short, or was not made by this cluster")
	}
	rest, err := asn1.Unmarshal(upgradeTicket(raw[signatureBytes:]), &t)
	if err != nil || len(rest) > 0 || t.Version != ticketVersion || len(t.Charges) == 0 || len(t.Charges) > maxChecks {
		return t, spec.Invalid("ticket", "it is not in a form that this release knows")
	}
	return t, nil
}

// resume checks every field, because without Secrets anyone can sign a ticket.
func (t *ticketCharge) resume(b Backend) (d Decision, err error) {
	p := Policy{Name: string(t.Policy), Durable: t.Durable}
	if p.Limits, err = parseLimits(t.Limits); err != nil {
		return d, err
	}
	own, err := parseLimits(t.Own)
	if err != nil {
		return d, err
	}
	l, err := bind(b, p)
	if err != nil {
		return d, err
	}
	d = Decision{Allowed: true, Degraded: t.FellBack, Policy: p.Name, limits: &l.policy.Limits}
	if len(own) > 0 {
		d.limits = new(unwrapLimits(own))
	}
	d.charge = charge{limiter: l, key: string(t.Key), tenant: string(t.Tenant), fellBack: t.FellBack}
	if err := d.charge.admission.Read(t.Admission); err != nil {
		return d, err
	}
	return d, spec.CheckKey(d.charge.key)
}
