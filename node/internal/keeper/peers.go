package keeper

import (
	"context"

	"github.com/ringfence/ringfence/internal/topic"
)

// peers is the keeper as topics see it.
type peers struct{ *Keeper }

func (p peers) Self() string { return p.name }

func (p peers) Others() (names []string) {
	for _, s := range p.Roster()[1:] {
		if !s.Suspect && !s.Leaving {
			names = append(names, s.Name)
		}
	}
	return names
}

func (p peers) Ask(ctx context.Context, member, topicName string, question []byte) ([]byte, error) {
	link := p.Link(member)
	if link == nil {
		return nil, topic.ErrNotAsked
	}
	return link.Ask(ctx, topicName, question)
}
