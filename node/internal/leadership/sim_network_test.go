package leadership_test

import (
	"slices"
	"time"
)

type network struct {
	cut     map[way]bool // nothing passes this way until it heals
	refused map[way]bool // streams cannot be opened this way
	gone    map[string]*member
}

type way struct{ from, to *member }

// pipe is one direction of a stream. It delivers in order, or not at all.
type pipe struct {
	queue  []func(time.Duration)
	moving bool
}

// send has the far end of a pipe run something, after all that was sent before.
func (w *world) send(s *stream, p *pipe, r way, deliver func(now time.Duration)) {
	p.queue = append(p.queue, deliver)
	if !p.moving {
		w.move(s, p, r)
	}
}

func (w *world) blocked(s *stream, r way) bool {
	if s.via == nil {
		return w.cut[r]
	}
	return s.via.dead || s.via.backlog != nil || w.cut[way{r.from, s.via}] || w.cut[way{s.via, r.to}]
}

func (w *world) move(s *stream, p *pipe, r way) {
	p.moving = true
	delay := w.upTo(w.maxDelay)
	if w.blocked(s, r) {
		delay += 200 * time.Millisecond
	}
	batch := len(p.queue)
	w.after(delay, func() {
		// What was sent before a close or a crash may still arrive, even after a newer stream's.
		if r.to.dead || (s.closed || r.from.vanished) && w.IntN(2) == 0 {
			return
		}
		if !w.blocked(s, r) {
			for _, deliver := range p.queue[:batch] {
				w.on(r.to, deliver)
			}
			p.queue = p.queue[batch:]
		}
		if p.moving = false; len(p.queue) > 0 {
			w.move(s, p, r)
		}
	})
}

// answer has the near end of a stream take something.
type answer func(take func(now time.Duration))

// exchange has a stream's far end serve something, and answer it then or later.
func (w *world) exchange(s *stream, serve func(to *member, now time.Duration, reply answer)) {
	to := w.find(s.to)
	if to == nil || s.via == nil && w.refused[way{s.from, to}] {
		if to != nil || !w.gone[s.to].vanished {
			w.breakStream(s)
		}
		return
	}
	w.send(s, &s.out, way{s.from, to}, func(now time.Duration) {
		serve(to, now, func(take func(time.Duration)) {
			w.send(s, &s.back, way{to, s.from}, func(now time.Duration) {
				if s.closed {
					return
				}
				if s.heard = true; s.suspected {
					s.suspected = false
					s.from.reached(s, now)
				}
				take(now)
			})
		})
	})
}

// breakStream ends a stream, as the member that opened it finds out a moment later.
func (w *world) breakStream(s *stream) {
	w.after(w.upTo(w.maxDelay), func() {
		w.on(s.from, func(now time.Duration) {
			if s.closed {
				return
			}
			if w.closeStreams(s.from, func(other *stream) bool { return other == s }); s.asking {
				s.from.machine.Broken(now, s.to)
			} else {
				s.from.machine.Ping(now, s.to)
			}
		})
	})
}

func (w *world) closeStreams(m *member, which func(*stream) bool) {
	for _, s := range slices.Clone(m.streams) {
		if which(s) {
			s.closed = true
			m.streams = slices.DeleteFunc(m.streams, func(other *stream) bool { return other == s })
			w.loseTries(s)
			m.reroute(s.to)
		}
	}
}

// sever cuts some ways for a time. Gossip notices if that is long enough.
func (w *world) sever(table map[way]bool, ways []way, d time.Duration) {
	for _, r := range ways {
		table[r] = true
		w.after(5*time.Second, func() { w.spread(r.to, r.from) })
		w.after(d, func() {
			delete(table, r)
			w.spread(r.to, r.from)
		})
	}
}

func (w *world) split(d time.Duration) {
	var side []*member
	for _, i := range w.Perm(len(w.members))[:1+w.IntN(len(w.members)-1)] {
		side = append(side, w.members[i])
	}
	w.isolate(side, d)
}

func (w *world) isolate(side []*member, d time.Duration) {
	var ways []way
	for _, inside := range side {
		for _, other := range w.members {
			if !slices.Contains(side, other) {
				ways = append(ways, way{inside, other}, way{other, inside})
			}
		}
	}
	w.sever(w.cut, ways, d)
}

func (w *world) cutOneWay(d time.Duration) {
	order := w.Perm(len(w.members))
	w.sever(pick(w, []map[way]bool{w.cut, w.refused}), []way{{w.members[order[0]], w.members[order[1]]}}, d)
}
