package store

import (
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
	opEnd
)

// traits is what the code that carries a call has to know of its operation.
type traits struct {
	repeatable bool // running it twice does no harm
	inVersion1 bool // members of the first release know it
	listing    bool // it reads a partition, not one key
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
}

// Known reports whether this release has the operation.
func (op Op) Known() bool { return op >= OpAllow && op < opEnd }

// Lists reports whether the operation reads a whole partition. Its Call's Key is then
// the key to list after, and may be empty.
func (op Op) Lists() bool { return op.Known() && operations[op].listing }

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
	For       time.Duration // OpLock's length; OpWait's deadline, or 0
	Receipt   rule.Receipt  // OpSettle, OpRelease and OpGiveBack
	More      *More         // nil on a plain Allow
	Result
}

// More holds the arguments of rare operations.
type More struct{}

// Address aims the call at one key of p.
func (c *Call) Address(p *rule.Policy, key string) {
	c.Policy, c.Key = p, key
	c.Hash = partition.Hash(p.NameHash, key)
	c.Partition = partition.Of(c.Hash)
}

// Repeatable reports whether the call may be sent again when its answer was lost.
func (c *Call) Repeatable() bool { return operations[c.Op].repeatable }

// NeedsUpgrade reports whether a member of the first release would refuse the call, or
// would run it with a weaker meaning.
func (c *Call) NeedsUpgrade() bool { return !operations[c.Op].inVersion1 }

// GiveBack gives the call that undoes what this one was granted, and reports whether
// there is anything to undo.
func (c *Call) GiveBack() (Call, bool) {
	back := Call{Op: OpGiveBack, Policy: c.Policy, Key: c.Key, Hash: c.Hash, Partition: c.Partition, Receipt: c.Verdict.Receipt}
	return back, back.Receipt.Cost > 0
}

// Result is the answer to a Call.
type Result struct {
	Verdict rule.Verdict // OpAllow and OpWait; Changed and Imposed are set by any operation
	Refusal Refusal      // OpWait
	Detail  *Detail      // nil on a plain Allow
}

// Detail holds the answers of rare operations.
type Detail struct {
	Status *Status // OpStatus
	Locks  []Lock  // OpLocks, in the order of their keys; a full page means there may be more
}

// Status is how a key stands.
type Status struct {
	Usage             []rule.Usage
	LockedFor         time.Duration
	Offences, Waiting int
}
