package admin

import (
	"cmp"
	"net/http"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/ringfence/ringfence/internal/least"
	"github.com/ringfence/ringfence/internal/notation"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/limiter"
)

type lockSearch struct {
	Policy string `query:"policy" required:"true" example:"api"`
	Text   string `query:"text" doc:"Part of a key, or of its escaped form. Letter case, width, spaces and invisible characters do not matter."`
	Limit  int    `query:"limit" default:"1000" minimum:"1" maximum:"10000" doc:"The most keys to list."`
}

type foundLocks struct {
	Total    int              `json:"total" doc:"The policy's locked keys, whatever the text."`
	Matching int              `json:"matching" doc:"Those that contain the text, listed or not."`
	Locks    []body.LockedKey `json:"locks" doc:"The first that contain it, in the order of their bytes."`
}

func (h *handler) searchLocks(r *http.Request, q lockSearch) (foundLocks, error) {
	p, err := h.find(q.Policy)
	if err != nil {
		return foundLocks{}, err
	}
	done, err := h.startListing(r.Context())
	if err != nil {
		return foundLocks{}, err
	}
	defer done()
	answer, text := foundLocks{Locks: []body.LockedKey{}}, folded(q.Text)
	first := least.New(q.Limit, func(a, b limiter.LockedKey) int { return cmp.Compare(a.Key, b.Key) })
	for lock, err := range p.Limiter.Locks(r.Context()) {
		if err != nil {
			return foundLocks{}, err
		}
		if answer.Total++; text == "" || keyContains(lock.Key, text) {
			answer.Matching++
			first.Add(lock)
		}
	}
	locks, _ := first.Sorted()
	for _, lock := range locks {
		answer.Locks = append(answer.Locks, body.LockedKey{Key: body.KeyOf(lock.Key), Lock: body.LockOf(lock.LockedFor)})
	}
	return answer, nil
}

// keyContains tries the escaped form only for text that may be part of one, or "e" would match every such key.
func keyContains(key, foldedText string) bool {
	escaped := strings.Contains(foldedText, "%") || strings.HasPrefix(foldedText, "esc:")
	return strings.Contains(folded(key), foldedText) || escaped && strings.Contains(folded(notation.Key(key)), foldedText)
}

// folded drops the differences between two texts that a person who types one from the other cannot be expected to keep.
func folded(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Variation_Selector) {
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKC.String(text)))
}
