package leadership

import "sync/atomic"

// Directory is what a Machine believes, for callers to read without a lock.
type Directory struct {
	self               *string
	preferred, primary []atomic.Pointer[string]
	standIn            []atomic.Pointer[string]
	outnumbered        atomic.Bool
}

func newDirectory(self *string, partitions int) *Directory {
	names := func() []atomic.Pointer[string] { return make([]atomic.Pointer[string], partitions) }
	return &Directory{self: self, preferred: names(), primary: names(), standIn: names()}
}

func nameOf(p *peer) *string {
	if p == nil {
		return nil
	}
	return &p.Name
}

func load(name *atomic.Pointer[string]) string {
	if s := name.Load(); s != nil {
		return *s
	}
	return ""
}

// Self names this member.
func (d *Directory) Self() string { return *d.self }

// Preferred names a partition's preferred primary.
func (d *Directory) Preferred(p int) string { return load(&d.preferred[p]) }

// Primary names the member believed to hold a partition, or is "".
func (d *Directory) Primary(p int) string { return load(&d.primary[p]) }

// Leads reports whether this member holds a partition.
func (d *Directory) Leads(p int) bool { return d.primary[p].Load() == d.self }

// StandIn names who owned a partition while its preferred primary was suspect, or is "". That member is to be
// asked first, until it says that it no longer holds: till then the preferred primary is out of date.
func (d *Directory) StandIn(p int) string { return load(&d.standIn[p]) }

// DropStandIn says that the named stand-in no longer holds.
func (d *Directory) DropStandIn(p int, name string) {
	if s := d.standIn[p].Load(); s != nil && *s == name {
		d.standIn[p].CompareAndSwap(s, nil)
	}
}

// Outnumbered reports whether this member hears from fewer than MinMembers.
func (d *Directory) Outnumbered() bool { return d.outnumbered.Load() }
