package peer

import (
	"context"

	"github.com/ringfence/ringfence/node/internal/route"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

// survey is a request for a member's report, which all who ask meanwhile share.
type survey struct {
	done   chan struct{}
	report []byte
	err    error
}

// Survey gives what the member's Host.Report does. The caller must not change it.
func (l *Link) Survey(ctx context.Context) ([]byte, error) {
	s := l.joinSurvey()
	if s == nil {
		return nil, route.ErrNotSent
	}
	select {
	case <-s.done:
		return s.report, s.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *Link) joinSurvey() *survey {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.Suspected() {
		return nil
	}
	if l.survey == nil {
		l.survey = &survey{done: make(chan struct{})}
		l.frame(0).Survey = true
		l.markActive()
	}
	return l.survey
}

func (l *Link) endSurvey(report []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.survey; s != nil {
		s.report, s.err, l.survey = report, err, nil
		close(s.done)
	}
}

// report answers a survey, off the goroutine that decides.
func (l *Link) report() {
	if l.reporting.Swap(true) {
		return
	}
	l.t.running.Go(func() {
		report := l.t.cfg.Host.Report()
		l.reporting.Store(false)
		if !l.enqueue(message{kind: pb.Frame_REPORT, body: report}) {
			l.cancel(errBacklog)
		}
	})
}
