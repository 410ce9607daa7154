package store

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

// Op is what a Call does. The numbers travel between members.
type Op uint8

// The operations.
const (
	OpAllow Op = iota + 1
	OpWait
	OpStatus

	// These correct an admission.
	OpSettle
	OpRelease
	OpGiveBack // settle to nothing, and release

	// These are changes by hand. Each has an id.
	OpCharge
	OpGrant
	OpSetUsed
	OpReset
	OpLock
	OpUnlock
	OpPause
	OpUnpause
	OpSetLimits
	OpClearLimits

	// These are for a whole partition. The Call's Key is the key to list after, and may be empty.
	OpLocks
	OpKeys
	OpTop
	OpDump  // read a page of its keys, as records
	OpMerge // merge records into it
	OpPeriods

	// These are changes by hand too. A credit's ID makes them safe to repeat.
	OpAddCredit
	OpVoidCredit

	// These are changes by hand to the spec.OverrideKey of a policy's name.
	OpOverride
	OpClearOverride

	OpRenew   // is on an earlier admission
	OpBackoff // needs no id, since a repeat is one of the same burst
	opEnd
)

// Known reports whether this release has the operation.
func (op Op) Known() bool { return op >= OpAllow && op < opEnd }

// Admits reports whether the operation asks for an admission.
func (op Op) Admits() bool { return op == OpAllow || op == OpWait }

// Corrects reports whether the operation is on an earlier admission.
func (op Op) Corrects() bool { return op >= OpSettle && op <= OpGiveBack || op == OpRenew }

// ByHand reports whether the operation is a change by hand.
func (op Op) ByHand() bool {
	return op >= OpCharge && op <= OpClearLimits || op.OnCredit() || op.OnOverride()
}

// OnOverride reports whether the operation sets or clears an override.
func (op Op) OnOverride() bool { return op == OpOverride || op == OpClearOverride }

// OnCredit reports whether the operation adds or voids a credit.
func (op Op) OnCredit() bool { return op == OpAddCredit || op == OpVoidCredit }

// OnPartition reports whether the operation is for a whole partition.
func (op Op) OnPartition() bool { return op >= OpLocks && op <= OpPeriods }

// Call is one operation and its answer. The same value goes from the limiter to the store, on
// this member or on the key's primary. Any call may be made again when its answer is lost.
type Call struct {
	Op Op
	// Repeated means that an earlier try may have had its effect.
	Repeated  bool
	Policy    *spec.Policy
	Key       string
	Hash      uint64 // partition.Hash of the policy's name and the key
	Partition int

	Ask   rule.Ask      // OpAllow and OpWait
	Class string        // OpWait
	For   time.Duration // how long OpLock, OpPause, OpSetLimits and OpOverride last; OpWait's deadline, or 0; the age of OpMerge's records
	More  *More         // nil on a plain Allow
	// Probe marks an OpAllow of cost 0 that looks ahead of a charge of this cost, and is no
	// decision of its own. It stays on the member that it was made on.
	Probe int64
	// AtFallback marks a call that follows one which fell back, and stays on its member too.
	AtFallback bool
	// isTurn marks a try for one who is in line already, and so is no new request.
	isTurn bool

	Result
}

// More holds the arguments of all but a plain Allow.
type More struct {
	ID     state.ID // the caller's id for the request, or one that was made for the call
	Brief  bool     // the id need only outlast the call
	Own    bool     // no caller has the id, so nobody else can have used it
	Issued int64    // the wall time at which the caller made the call
	Dating Dating

	Tenant string // on whose behalf an admission is asked for, or was made
	Weight int    // of the Tenant, when it asks

	Admission state.Admission // that is corrected
	AllTries  bool            // OpGiveBack: its caller wants none of the tries of its call, answered or not
	Limits    *spec.Policy    // OpSetLimits' limits; the one limit of OpTop, OpSetUsed and OpGrant
	// Amount is that of OpSettle, OpCharge, OpSetUsed, OpGrant and OpAddCredit. For OpTop it is
	// the least that a listed key has used.
	Amount int64
	Credit string // the ID of OpAddCredit and OpVoidCredit
	Until  int64  // a wall time: when OpAddCredit's expires, or by when the periods that OpPeriods leaves out had ended

	Override spec.Override // OpOverride

	After   string // OpDump: the policy of the Call's Key
	Records []byte // OpMerge
	Whole   bool   // OpMerge: they end all that a disk or an earlier backup had of the partition
}

// Dating says what becomes of a Settle, or a change to a register, that was issued before the latest one.
// Its caller's clock may be slow, or it may have been held up on its way and repeated elsewhere, and then it
// must not undo what followed. Only a caller that still waits can send it again, which tells the two apart.
// A Reset, Unlock or Unpause is refused for as long as it is overtaken.
type Dating uint8

// The ways.
const (
	AfterLatest Dating = iota // it was made on this member, so it has not been held up
	IfLatest                  // it is refused with Overtaken
	AsIssued                  // it has been dated anew, so whatever is later was made while it was under way
)

// follows refuses a call that may have been held up behind a change of some stamp.
func (m *More) follows(latest state.Stamp, now state.Now) error {
	if m.Dating == IfLatest && state.StampAfter(0, min(m.Issued, now.Wall)) <= latest {
		return Overtaken{latest}
	}
	return nil
}

// Address aims the call at one key of p.
func (c *Call) Address(p *spec.Policy, key string) {
	c.Policy, c.Key = p, key
	c.Hash = partition.Hash(p.NameHash, key)
	c.Partition = partition.Of(c.Hash)
}

// HasID reports whether the call carries an id.
func (c *Call) HasID() bool { return c.More != nil && c.More.ID != state.ID{} }

// Tenant names the tenant on whose behalf the call is made, or is "".
func (c *Call) Tenant() string {
	if c.More == nil {
		return ""
	}
	return c.More.Tenant
}

// NewID hashes a caller's id for the call's key and kind. Members must agree on it, so it never changes.
func (c *Call) NewID(id string) state.ID {
	kind := c.Op
	if kind == OpWait {
		kind = OpAllow
	}
	var seeded xxhash.Digest
	seeded.ResetWithSeed(c.Hash + uint64(kind))
	_, _ = seeded.WriteString(id) // it cannot fail
	return c.idOf(seeded.Sum64(), xxhash.Sum64String(id))
}

// Identify gives the call an id of its own, unless it has its caller's.
func (c *Call) Identify(random uint64) {
	if c.More == nil {
		c.More = &More{}
	}
	if !c.HasID() {
		c.More.ID, c.More.Brief, c.More.Own = c.idOf(random, 1), true, true
	}
}

func (c *Call) idOf(high, low uint64) (id state.ID) {
	binary.LittleEndian.PutUint64(id[:], low<<32|c.Hash&math.MaxUint32)
	binary.LittleEndian.PutUint64(id[8:], high)
	return id
}

// Check refuses a call, from another member, whose arguments do not suit its operation.
func (c *Call) Check() error {
	m := c.More
	switch oneLimit := c.Op == OpTop || c.Op == OpSetUsed || c.Op == OpGrant; {
	case !c.Op.Known():
		return spec.Invalid("operation", "%d is unknown to the key's primary, which may be of an older release", c.Op)
	case min(c.Ask.Cost, c.Ask.Lease, int64(c.For)) < 0 || m != nil && m.Amount < 0 && c.Op != OpCharge:
		return spec.Invalid("call", "it has a negative cost or duration")
	case m == nil && (c.Op.Corrects() || c.Op >= OpTop && c.Op != OpBackoff) || c.Op.ByHand() && !c.HasID():
		return spec.Invalid("call", "it lacks its arguments")
	case oneLimit && (m.Limits == nil || len(m.Limits.Limits) != 1) || c.Op == OpSetLimits && m.Limits == nil:
		return spec.Invalid("call", "it lacks its limits")
	case c.Tenant() != "" && c.Op.Admits():
		return cmp.Or(spec.CheckTenant(m.Tenant, m.Weight), spec.CheckKey(c.Key))
	case c.Op.OnOverride() && c.Key != spec.OverrideKey:
		return spec.Invalid("call", "an override has no key")
	case c.Op.OnOverride():
		return m.Override.Check()
	case c.Op.OnPartition() && c.Key == "":
		return nil
	case c.Op.OnCredit():
		return cmp.Or(CheckCreditID(m.Credit), spec.CheckKey(c.Key))
	}
	return spec.CheckKey(c.Key)
}

// CheckCreditID refuses an ID that could not be shown, or written in an export.
func CheckCreditID(id string) error {
	switch {
	case id == "":
		return spec.Invalid("Credit.ID", "it is empty")
	case len(id) > spec.MaxNameBytes:
		return spec.Invalid("Credit.ID", "%d bytes is over the limit of %d", len(id), spec.MaxNameBytes)
	case !utf8.ValidString(id):
		return spec.Invalid("Credit.ID", "%q is not UTF-8", id)
	}
	return nil
}

// holdsSomething reports whether the call was granted anything that could be given back. A later round of an id
// may have taken nothing, and still owes the estimate.
func (c *Call) holdsSomething() bool {
	a := &c.Verdict.Admission
	return c.Op.Admits() && c.Verdict.Reason == rule.OK && (a.Cost != 0 || a.Slots || a.Round > 0)
}

// GiveBack gives the call that undoes what this one was granted, and reports whether there is
// anything to undo.
func (c *Call) GiveBack() (Call, bool) {
	if !c.holdsSomething() {
		return Call{}, false
	}
	return Call{Op: OpGiveBack, Policy: c.Policy, Key: c.Key, Hash: c.Hash, Partition: c.Partition, More: &More{Admission: c.Verdict.Admission, Tenant: c.Tenant()}, AtFallback: c.FellBack}, true
}
