package leadership

// Strays counts the partitions that still point at a member that has been forgotten.
func (m *Machine) Strays() (n int) {
	for _, pt := range m.parts {
		for _, p := range []*peer{pt.preferred, pt.primary, pt.backup} {
			if p != nil && p != m.self && m.byName[p.Name] != p {
				n++
			}
		}
	}
	return n
}

// Spent reports whether the member has told the others that they need not wait for its directory.
func (m *Machine) Spent() bool { return m.spent }
