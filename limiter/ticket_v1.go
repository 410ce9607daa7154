package limiter

import (
	"cmp"
	"encoding/asn1"
	"time"

	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/state"
)

// upgradeTicket gives the body of a ticket of version 1 in the present form, and any other as it is.
func upgradeTicket(body []byte) []byte {
	var old struct {
		Version int
		Charges []struct {
			Policy, Key                                  []byte
			Limits                                       [][]byte
			Durable                                      bool
			Source                                       int
			Admission, Cost, Offset, Backlog, Slot, Wall int64 // mostly only a billed charge has a Wall
		}
	}
	if rest, err := asn1.Unmarshal(body, &old); err != nil || len(rest) > 0 || old.Version != 1 {
		return body
	}
	t := ticket{Version: ticketVersion}
	for _, c := range old.Charges {
		var a state.Admission
		if wall := cmp.Or(c.Wall, time.Now().UnixNano()); c.Admission != 0 {
			a.Receipt = rule.ImportedReceipt(uint64(c.Admission), uint64(c.Slot), c.Cost, c.Offset, wall, c.Wall != 0)
			a.Backlog = time.Duration(c.Backlog)
		}
		t.Charges = append(t.Charges, ticketCharge{Policy: c.Policy, Key: c.Key, Limits: c.Limits, Durable: c.Durable, Admission: a.Append(nil)})
	}
	body, _ = asn1.Marshal(t) // every value of these types has an encoding
	return body
}
