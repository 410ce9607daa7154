package rule

// AdmitUsual is Decide for the usual request: a cost that fits the open FixedWindow of a key
// and a policy that have nothing else. For any other it reports false, and changes nothing.
// It takes a tenth of the instructions that Decide does.
func (s *State) AdmitUsual(p *Policy, ask *Ask, now Now, v *Verdict) bool {
	c := &s.first
	if s.rare != nil || c.Limit == nil || len(p.Meters) != 1 || ask.Behind || ask.Lease > 0 {
		return false
	}
	m := p.Meters[0]
	left := c.Since + m.Per - now.Mono
	if m.Kind != Fixed || c.Limit.Kind != Fixed || c.Limit.Per != m.Per ||
		left <= 0 || c.Used == 0 || ask.Cost == 0 || ask.Cost > m.N-c.Used {
		return false
	}
	c.Limit, c.Used = m.stored, c.Used+ask.Cost
	*v = Verdict{} // and then field by field, which spares a copy
	v.Changed = true
	v.Usage.Used, v.Usage.Remaining, v.Usage.Window, v.Usage.ResetAfter = c.Used, m.N-c.Used, m.Per, left
	v.Receipt.Cost, v.Receipt.Stamp, v.Receipt.Slot = ask.Cost, now.Mono-s.Origin, ask.Slot
	return true
}
