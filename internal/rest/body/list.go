package body

import "time"

// LocksQuery is the parameters of GET /v1/locks.
type LocksQuery struct {
	Policy string `query:"policy" required:"true" example:"api"`
	Limit  int    `query:"limit" default:"1000" minimum:"1" maximum:"10000" doc:"The most keys to list."`
}

// Locks answers GET /v1/locks.
type Locks struct {
	Policy    string      `json:"policy"`
	InConfig  bool        `json:"in_config"`
	Locks     []LockedKey `json:"locks"`
	Truncated bool        `json:"truncated" doc:"More keys are locked than were asked for."`
	Warning   string      `json:"warning,omitempty" doc:"Present if no member knows the policy."`
}

// LockedKey is one of Locks.
type LockedKey struct {
	Key
	Lock
}

// KeysQuery is the parameters of GET /v1/keys.
type KeysQuery struct {
	Policy string `query:"policy" required:"true" example:"api"`
	Count  int    `query:"count" default:"100" minimum:"1" maximum:"1000" doc:"The most keys in a page."`
	After  string `query:"after" doc:"The next of the page before."`
	Top    int    `query:"top" minimum:"1" maximum:"1000" doc:"In place of a page, give this many keys that have used most of limit."`
	Limit  string `query:"limit" doc:"With top: a limit of the policy or of a tier. It may be left out if the policy has just one."`
}

// Keys answers GET /v1/keys.
type Keys struct {
	Policy   string   `json:"policy"`
	InConfig bool     `json:"in_config"`
	Keys     []Status `json:"keys"`
	Next     string   `json:"next,omitempty" doc:"Present if there are more keys: pass it as after."`
	Warning  string   `json:"warning,omitempty" doc:"Present if no member knows the policy."`
}

// Members answers GET /v1/members.
type Members struct {
	Members []Member `json:"members"`
}

// Member is one member of the cluster.
type Member struct {
	Name     string  `json:"name"`
	Addr     string  `json:"addr"`
	PeerAddr string  `json:"peer_addr"`
	Zone     string  `json:"zone,omitempty"`
	Self     bool    `json:"self"`
	Leaving  bool    `json:"leaving"`
	Share    float64 `json:"share" doc:"Of the ring, from 0 to 1."`
}

// Away answers GET /v1/away. Its figures count partitions, over the members that answered.
type Away struct {
	Away    int        `json:"away" doc:"Their state is on a directory that has not come back."`
	Lost    int        `json:"lost" doc:"They started from zero, and their state has not come back since."`
	LostAt  *time.Time `json:"lost_at,omitempty" doc:"When the latest of those did."`
	Warning string     `json:"warning,omitempty" doc:"Present if a member did not answer."`
}
