package limiter

import (
	"log/slog"

	"github.com/ringfence/ringfence/internal/backend"
	"github.com/ringfence/ringfence/internal/broadcast"
	"github.com/ringfence/ringfence/internal/spec"
	"github.com/ringfence/ringfence/internal/store"
)

// LocalConfig sets up a [Local]. The zero value works.
type LocalConfig struct {
	// MaxKeys bounds the keys remembered; 0 or less means 1,000,000. Evicting a key that
	// still mattered is logged to slog's default logger, at most once a minute.
	MaxKeys int
}

// Local is a Backend that decides in this process alone. It opens no socket, needs no
// closing, and works inside testing/synctest.
type Local struct{ seal }

type seal = backend.Seal

// NewLocal makes an empty Local.
func NewLocal(cfg LocalConfig) *Local {
	table := new(broadcast.Table)
	s := store.New(store.Config{MaxKeys: cfg.MaxKeys, Alone: true, Broadcast: table, Logger: slog.Default()})
	bind := func(*spec.Policy) backend.Binding { return backend.Binding{Store: s, Overrides: &table.Overrides} }
	return &Local{backend.NewSeal(bind, backend.PublicTicketKeys("local"))}
}
