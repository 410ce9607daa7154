package node

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringfence/ringfence/internal/broadcast"
)

// This file keeps the members' broadcast tables alike. Each member pushes every change in its table to
// every other member until that member confirms it. It also passes on the changes that it got from others,
// so a change spreads whoever dies or is cut off. Nothing is sent while nothing changes. A member that
// starts pulls the others' tables first.

const (
	pushTopic, pullTopic = "push", "pull"
	// pushInterval is how soon a push is tried again, and a new member noticed.
	pushInterval = 200 * time.Millisecond
	// pushPause lets a burst of changes travel together.
	pushPause = 10 * time.Millisecond
)

// A tablePage is the question or the answer of a push or a pull.
type tablePage struct {
	version broadcast.Version // of its sender's table
	cursor  uint64            // the number that a pull has reached
	records []byte
}

const tablePageHead = 24

func (p tablePage) encode() []byte {
	head, _ := binary.Append(nil, binary.LittleEndian, []uint64{p.version.Number, p.version.Digest, p.cursor}) // words always fit
	return append(head, p.records...)
}

// learnPage merges the records of a page from another member, and gives the rest of it.
func (n *Node) learnPage(encoded []byte) (p tablePage, ok bool) {
	if len(encoded) < tablePageHead {
		return p, false
	}
	n.store.Learn(encoded[tablePageHead:], n.now())
	word := binary.LittleEndian.Uint64
	return tablePage{version: broadcast.Version{Number: word(encoded), Digest: word(encoded[8:])}, cursor: word(encoded[16:])}, true
}

func (n *Node) exchange(ctx context.Context, member, topic string, question tablePage) (answer tablePage, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	encoded, err := n.topics.Ask(ctx, member, topic, question.encode())
	if err != nil {
		return answer, false
	}
	return n.learnPage(encoded)
}

// follower is how far another member has confirmed this one's changes.
type follower struct {
	confirmed atomic.Uint64
	busy      atomic.Bool
}

// runBroadcast pushes until the node stops. It sleeps while the table is empty.
func (n *Node) runBroadcast() {
	var pushing sync.WaitGroup
	defer pushing.Wait()
	var followers map[string]*follower
	var logged broadcast.Set
	var again <-chan time.Time
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-n.tableChanged:
		case <-again:
		}
		logged = n.logOverrides(logged)
		version, present := n.table.Version(), map[string]*follower{}
		for _, s := range n.keeper.Roster()[1:] {
			f := followers[s.Name]
			if f == nil {
				f = &follower{}
			}
			if present[s.Name] = f; !s.Suspect && f.confirmed.Load() < version.Number && !f.busy.Swap(true) {
				pushing.Go(func() { n.push(s.Name, f) })
			}
		}
		if followers, again = present, nil; version.Digest != 0 {
			again = time.After(pushInterval)
		}
		time.Sleep(pushPause)
	}
}

// push sends a member what it has yet to confirm, unless its table turns out to be the same. A new
// member is first only asked, since it has usually pulled everything.
func (n *Node) push(member string, f *follower) {
	defer f.busy.Store(false)
	for asked := f.confirmed.Load() > 0; f.confirmed.Load() < n.table.Version().Number; asked = true {
		var question tablePage
		if asked {
			question.records, question.cursor = n.table.Changes(f.confirmed.Load(), n.now())
		}
		answer, ok := n.exchange(n.ctx, member, pushTopic, question)
		if !ok {
			return
		}
		if ours := n.table.Version(); ours.Digest == answer.version.Digest {
			question.cursor = ours.Number
		}
		f.confirmed.Store(question.cursor)
	}
}

func (n *Node) answerPush(_ context.Context, _ string, question []byte) ([]byte, bool) {
	_, ok := n.learnPage(question)
	return tablePage{version: n.table.Version()}.encode(), ok
}

// pullTables returns when this member has what the others know. It asks them all,
// since any one may have just started too, but the first is likely to leave the rest nothing to send.
func (n *Node) pullTables(ctx context.Context) {
	var pulling sync.WaitGroup
	defer pulling.Wait()
	for i, s := range n.keeper.Roster()[1:] {
		if i == 0 {
			n.pull(ctx, s.Name)
		} else {
			pulling.Go(func() { n.pull(ctx, s.Name) })
		}
	}
}

// pull goes on for as long as it makes progress, or the member may yet answer.
func (n *Node) pull(ctx context.Context, member string) {
	for cursor, progressed := uint64(0), n.now(); ; {
		answer, ok := n.exchange(ctx, member, pullTopic, tablePage{version: n.table.Version(), cursor: cursor})
		switch {
		case ok && answer.cursor < answer.version.Number:
			cursor, progressed = answer.cursor, n.now()
		case ok || n.now()-progressed > joinTimeout || !slices.Contains(n.topics.Members(), member) || n.pause(ctx) != nil:
			return
		}
	}
}

func (n *Node) answerPull(_ context.Context, _ string, encoded []byte) ([]byte, bool) {
	question, ok := n.learnPage(encoded)
	answer := tablePage{version: n.table.Version()}
	if answer.cursor = answer.version.Number; question.version.Digest != answer.version.Digest {
		answer.records, answer.cursor = n.table.Changes(question.cursor, n.now())
	}
	return answer.encode(), ok
}

// logBansRefused tells of a table that has come to refuse bans. It is given what it last returned.
func (n *Node) logBansRefused(was bool) (is bool) {
	bans, refused := n.table.Bans()
	if is = refused > 0 && bans >= broadcast.MaxKeys; is && !was {
		n.log.Warn("ringfence: more keys are locked by hand than every member can know, so further locks hold only "+
			"while their key's primary or backup answers", "limit", broadcast.MaxKeys)
	}
	return is
}
