package admin

import (
	"net/http"
	"strings"
	"sync/atomic"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/node/admin/internal/health"
	"github.com/ringfence/ringfence/node/admin/internal/paced"
	"github.com/ringfence/ringfence/node/admin/internal/page"
)

// pagePatience is how long the page's routes wait for other members. They then answer
// with what they have, so that a silent member delays the page by under a second.
const pagePatience = 900 * time.Millisecond

// pageRoutes have no summary, since they may change between releases.
func (h *handler) pageRoutes() []rest.Route {
	// The page's files hold no data, and a browser cannot send a token for them.
	files := rest.Plain(page.Handler())
	return []rest.Route{
		{Method: http.MethodGet, Path: "/{$}", Need: rest.Public, Serve: files},
		{Method: http.MethodGet, Path: "/static/", Need: rest.Public, Serve: files},
		rest.Get("/v1/overview", "", h.overview),
		rest.Get("/v1/page/cluster", "", h.pageCluster),
		rest.Get("/v1/page/key", "", h.pageKey),
		rest.Get("/v1/page/locks", "", h.pageLocks),
		rest.Get("/v1/page/top", "", h.pageTop),
	}
}

// pageState is what all open pages share, so that a second one costs next to nothing.
type pageState struct {
	survey  *paced.Job[health.Picture]
	members *atomic.Pointer[[]string] // the names of those that answered at the last request
	locks   walks[lockList]
	top     walks[[]heavyKey]
}

func newPageState() pageState {
	return pageState{&paced.Job[health.Picture]{}, &atomic.Pointer[[]string]{}, newWalks[lockList](), newWalks[[]heavyKey]()}
}

// shownKey is a key as the page shows it and sends it back: itself if every character can
// be seen, and otherwise escaped. notation.ParseKey reads either.
func shownKey(key string) string {
	hidden := func(r rune) bool { return !unicode.IsPrint(r) }
	if parsed, _ := notation.ParseKey(key); parsed != key ||
		!utf8.ValidString(key) || strings.ContainsFunc(key, hidden) || strings.TrimSpace(key) != key {
		return notation.Key(key)
	}
	return key
}
