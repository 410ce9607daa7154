package node

// Refused gives an error while the members at Join refuse this node's Secrets, unless more members
// accept them. Such a node counts apart from its cluster. Wait for nil before you call a service
// ready, so that a rollout with a wrong secret stops before it loses the counts.
func (n *Node) Refused() error { return n.group.Refused() }
