package store

import (
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/partition"
	"github.com/ringfence/ringfence/internal/rule"
)

// Op is what a Call does. The numbers travel between members.
type Op uint8

// The operations.
const (
	OpAllow Op = iota + 1
	OpWait
	OpSettle
	OpRelease
	OpGiveBack // settle to nothing, and release
	OpStatus
	OpReset
	OpLock
	OpUnlock
	OpLocks
	OpKeys
	OpTop
	OpCharge
	OpSetLimits
	OpClearLimits
	OpSetUsed
	OpGrant
	OpPause
	OpDump  // read a page of a partition's keys, as records
	OpMerge // merge records into a partition
	opEnd
)

// traits is what the code that carries a call has to know of its operation.
type traits struct {
	repeatable bool // running it twice does no harm
	inVersion1 bool // members of the first release know it
	takesMore  bool // it cannot do without a More
	oneLimit   bool // its More names one limit
	listing    bool // it is for a partition, not one key
}

// An Allow that is repeated may be charged twice, which errs on the safe side. A refund
// that is repeated would not.
var operations = [opEnd]traits{
	OpAllow:    {inVersion1: true, repeatable: true},
	OpWait:     {inVersion1: true, repeatable: true},
	OpSettle:   {inVersion1: true},
	OpRelease:  {inVersion1: true, repeatable: true},
	OpGiveBack: {inVersion1: true},
	OpStatus:   {inVersion1: true, repeatable: true},
	OpReset:    {inVersion1: true},
	OpLock:     {inVersion1: true, repeatable: true},
	OpUnlock:   {inVersion1: true},
	OpLocks:    {inVersion1: true, repeatable: true, listing: true},
	OpKeys:     {repeatable: true, listing: true},
	OpTop:      {repeatable: true, listing: true, takesMore: true, oneLimit: true},

	OpCharge:      {takesMore: true},
	OpSetLimits:   {takesMore: true},
	OpClearLimits: {},
	OpSetUsed:     {takesMore: true, oneLimit: true},
	OpGrant:       {takesMore: true, oneLimit: true},
	OpPause:       {repeatable: true},

	OpDump:  {repeatable: true, listing: true, takesMore: true},
	OpMerge: {repeatable: true, listing: true, takesMore: true},
}

// Known reports whether this release has the operation.
func (op Op) Known() bool { return op >= OpAllow && op < opEnd }

// Lists reports whether the operation is for a whole partition. Its Call's Key is then
// the key to list after, and may be empty.
func (op Op) Lists() bool { return op.Known() && operations[op].listing }

// TakesMore reports whether the operation cannot do without a More.
func (op Op) TakesMore() bool { return operations[op].takesMore }

// Call is one operation and its answer. The same value goes from the limiter to the
// store, on this member or on the key's holder.
type Call struct {
	Op        Op
	Policy    *rule.Policy
	Key       string
	Hash      uint64 // partition.Hash of the policy's name and the key
	Partition int
	Ask       rule.Ask      // OpAllow and OpWait; OpSettle's true cost
	Class     string        // OpWait
	For       time.Duration // how long OpLock, OpPause and OpSetLimits last; OpWait's deadline, or 0
	Receipt   rule.Receipt  // OpSettle, OpRelease and OpGiveBack
	More      *More         // nil on a plain Allow
	// Probe marks an OpAllow of cost 0 that looks ahead of a charge of this cost, and is no
	// decision of its own. It stays on the member that it was made on.
	Probe int64
	Result
}

// More holds the arguments of rare operations.
type More struct {
	Once      MemoID       // OpAllow, OpWait and OpGiveBack: the caller's id for the request, or zero
	Admission uint64       // names the admission that a call with Once asks for or gives back, or that OpSettle corrects
	Limits    *rule.Policy // OpSetLimits' limits; the one limit of OpTop, OpSetUsed and OpGrant
	Amount    int64        // of OpCharge, OpSetUsed and OpGrant; for OpTop, the least that a listed key has used
	After     string       // OpDump: the policy of the Call's Key
	Bundle    *Bundle      // OpMerge
	// Resumed marks an OpSettle that came from a ticket, and so must be safe to repeat. It
	// stays on the member that it was made on.
	Resumed bool
}

// Address aims the call at one key of p.
func (c *Call) Address(p *rule.Policy, key string) {
	c.Policy, c.Key = p, key
	c.Hash = partition.Hash(p.NameHash, key)
	c.Partition = partition.Of(c.Hash)
}

// IsOnce reports whether the call carries a caller's id.
func (c *Call) IsOnce() bool { return c.More != nil && c.More.Once != MemoID{} }

// CheckMore refuses a More, from another member, that does not suit the operation.
func (c *Call) CheckMore() error {
	takesOnce := c.Op == OpAllow || c.Op == OpWait || c.Op == OpGiveBack
	switch m := c.More; {
	case operations[c.Op].oneLimit && (m.Limits == nil || len(m.Limits.Limits) != 1):
		return rule.Invalid("call", "it must name one limit")
	case (c.Op == OpMerge) != (m.Bundle != nil):
		return rule.Invalid("call", "a merge has records, and no other call has")
	case m.Amount < 0 && c.Op != OpCharge:
		return rule.Invalid("call", "it has a negative amount")
	case c.IsOnce() != (takesOnce && m.Admission != 0) || m.Admission != 0 && !takesOnce && c.Op != OpSettle:
		return rule.Invalid("call", "its id and its admission do not suit its operation")
	}
	return nil
}

// Repeatable reports whether the call may be sent again when its answer was lost.
func (c *Call) Repeatable() bool {
	if !c.Policy.Durable {
		return operations[c.Op].repeatable
	}
	// Durable usage must be exact, and only a holder that keeps memos is sent these calls.
	switch c.Op {
	case OpAllow, OpWait:
		return c.IsOnce() || c.Ask.Cost == 0
	case OpSettle:
		return c.More != nil && c.More.Admission != 0
	}
	return operations[c.Op].repeatable
}

// NeedsUpgrade reports whether a member of the first release would refuse the call, or
// would run it with a weaker meaning.
func (c *Call) NeedsUpgrade() bool {
	return !operations[c.Op].inVersion1 || c.Policy.Durable || c.IsOnce() || c.More != nil && c.More.Resumed ||
		slices.ContainsFunc(c.Policy.Limits, func(l rule.Limit) bool { return l.From != 0 })
}

// GiveBack gives the call that undoes what this one was granted, and reports whether
// there is anything to undo.
func (c *Call) GiveBack() (Call, bool) {
	back := Call{Op: OpGiveBack, Policy: c.Policy, Key: c.Key, Hash: c.Hash, Partition: c.Partition, Receipt: c.Verdict.Receipt}
	if c.Op != OpAllow && c.Op != OpWait || c.Verdict.Reason != rule.OK {
		return back, false
	}
	if c.IsOnce() {
		back.More = &More{Once: c.More.Once, Admission: c.Admission()}
	}
	return back, back.Receipt.Cost > 0 || c.IsOnce()
}

// Admission names what a call with Once was given: the admission that it asked for, or an
// earlier call's.
func (c *Call) Admission() uint64 {
	if c.Detail != nil && c.Detail.Admission != 0 {
		return c.Detail.Admission
	}
	return c.More.Admission
}
