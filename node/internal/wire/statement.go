package wire

import (
	"github.com/ringfence/ringfence/internal/rule"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
	"github.com/ringfence/ringfence/node/internal/wire/pb"
)

func writeStatement(m *pb.KeyStatus, st *rule.Statement) {
	m.Credits = writeAll(st.Credits, func(m *pb.Credit, c rule.Credit) {
		m.Id, m.Amount, m.Spent, m.Expires, m.Ended, m.Voided = []byte(c.ID), c.Amount, c.Spent, c.Expires, c.Ended, c.Voided
	})
	if m.Periods = writeAll(st.Periods, writePeriod); st.Current != nil {
		m.Current = new(pb.Period)
		writePeriod(m.Current, *st.Current)
	}
}

func readStatement(m *pb.KeyStatus, st *rule.Statement) (err error) {
	st.Credits, err = readAll(m.Credits, state.MaxCredits, func(m *pb.Credit) (rule.Credit, error) {
		if len(m.Id) > spec.MaxNameBytes || min(m.Spent, m.Expires, m.Ended) < 0 || m.Spent > m.Amount {
			return rule.Credit{}, malformed("a credit cannot be")
		}
		return rule.Credit{ID: string(m.Id), Amount: m.Amount, Spent: m.Spent, Expires: m.Expires, Ended: m.Ended, Voided: m.Voided}, nil
	})
	if err == nil {
		st.Periods, err = readAll(m.Periods, state.MaxBills, readPeriod)
	}
	if err == nil && m.Current != nil {
		st.Current = new(rule.Period)
		*st.Current, err = readPeriod(m.Current)
	}
	return err
}

func writePeriod(m *pb.Period, p rule.Period) {
	m.Limit, m.Start, m.End, m.Included, m.FromCredit, m.Overage = new(pb.Limit), p.Start, p.End, p.Included, p.FromCredit, p.Overage
	writeLimit(m.Limit, p.Limit)
}

func readPeriod(m *pb.Period) (rule.Period, error) {
	p := rule.Period{Start: m.Start, End: m.End, Included: m.Included, FromCredit: m.FromCredit, Overage: m.Overage}
	if m.Limit != nil {
		p.Limit = readLimit(m.Limit)
	}
	if p.Limit.Kind != spec.Calendar || p.Limit.Check() != nil || min(p.Included, p.FromCredit, p.Overage) < 0 {
		return p, malformed("a period has a limit or a figure that cannot be")
	}
	return p, nil
}
