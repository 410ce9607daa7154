package export

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/state"
)

type backoff struct {
	Rate      float64 `json:"rate"`
	Top       float64 `json:"top"`
	GrowsFrom Time    `json:"grows_from"`
	Span      int64   `json:"span_ns"`
	Paced     bool    `json:"paced,omitzero"`
	register
}

func backoffOf(b *state.Backoff, now state.Now) *backoff {
	if b == nil {
		return nil
	}
	return &backoff{b.Rate, b.Top, TimeOf(b.From, now), int64(b.Span), b.Paced, registerOf(b.Register, now)}
}

func (v *backoff) read(r *state.Registers, now state.Now) error {
	if v == nil {
		return nil
	}
	r.Backoff = &state.Backoff{Register: v.register.read(now), Rate: v.Rate, Top: v.Top, From: v.GrowsFrom.Instant(now), Span: time.Duration(v.Span), Paced: v.Paced}
	if !r.Backoff.IsSound() || v.GrowsFrom == 0 {
		return errors.New("a backoff needs set_at, grows_from, a span_ns of up to an hour, a top of up to 1, and a positive rate of up to that")
	}
	return nil
}

type override struct {
	Mode  string  `json:"mode"`
	Scale float64 `json:"scale,omitzero"`
	Until Time    `json:"until,omitzero"` // 0 once it has been cleared
	register
}

func overrideOf(o *state.Override, now state.Now) *override {
	if o == nil {
		return nil
	}
	return &override{spec.ModeNames()[o.Mode], o.Scale, Time(o.Ends), registerOf(o.Register, now)}
}

func (v *override) read(r *state.Registers, now state.Now) error {
	if v == nil {
		return nil
	}
	mode := slices.Index(spec.ModeNames(), v.Mode)
	if mode < 0 || v.SetAt == 0 {
		return fmt.Errorf("an override needs set_at, and a mode among %q", spec.ModeNames())
	}
	r.Override = &state.Override{Register: v.register.read(now), Override: spec.Override{Mode: spec.Mode(mode), Scale: v.Scale}, Ends: int64(v.Until)}
	return r.Override.Check()
}
