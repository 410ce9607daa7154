package custody

// Strays counts the partitions that still point at a member that has been forgotten.
func (m *Machine) Strays() (n int) {
	for _, pt := range m.parts {
		for _, p := range []*peer{pt.owner, pt.holder, pt.backup} {
			if p != nil && p != m.self && m.byName[p.Name] != p {
				n++
			}
		}
	}
	return n
}
