package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/node"
)

// maxLockListBytes bounds what one walk keeps: some 60,000 locks of short keys.
const maxLockListBytes = 4 << 20

type locksQuery struct {
	Policy string `query:"policy"`
	Filter string `query:"filter"`
	Offset int    `query:"offset"`
	Count  int    `query:"count" default:"10" minimum:"1" maximum:"1000"`
	Fresh  string `query:"fresh"`
}

// locksView answers GET /v1/page/locks.
type locksView struct {
	listing
	Total    int       `json:"total"`
	Matching int       `json:"matching"`
	Cut      bool      `json:"cut"` // More match than Matching, which counts those that were kept.
	Offset   int       `json:"offset"`
	Locks    []lockRow `json:"locks"`
}

type lockRow struct {
	Key         string `json:"key"`
	LockedForMS int64  `json:"locked_for_ms"`
}

// lockList is the result of a walk.
type lockList struct {
	at        time.Time
	locks     []lockRow // by key, as they stood at that time
	unmatched int
	unkept    int // for lack of room
}

func (h *handler) pageLocks(r *http.Request, q locksQuery) (locksView, error) {
	p, err := h.find(q.Policy)
	if err != nil {
		return locksView{}, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), pagePatience)
	defer cancel()
	if q.Fresh != "" { // The page asks so after a change, whose event should show too.
		h.page.survey.Outdate()
	}
	filter := strings.ToLower(q.Filter)
	walk := func(filter string) (lockList, listing) {
		return h.page.locks.get(ctx, h, walkName{q.Policy, filter}, q.Fresh != "", func(ctx context.Context) (lockList, error) {
			return listLocks(ctx, p.Limiter, filter)
		})
	}
	// One walk serves every filter, unless it could not keep every lock.
	list, listed := walk("")
	if list.unkept > 0 && filter != "" {
		list, listed = walk(filter)
	}
	view := list.amended(q.Policy, h.page.survey.Last().Value.Events).page(filter, q.Offset, q.Count, time.Now())
	view.listing = listed
	return view, nil
}

func matches(key, lowerFilter string) bool {
	return lowerFilter == "" || strings.Contains(strings.ToLower(key), lowerFilter)
}

func listLocks(ctx context.Context, l *limiter.Limiter, filter string) (lockList, error) {
	const rowBytes = 48
	list, room := lockList{at: time.Now()}, maxLockListBytes
	for lock, err := range l.Locks(ctx) {
		if err != nil {
			return lockList{}, err
		}
		key := shownKey(lock.Key)
		if !matches(key, filter) {
			list.unmatched++
		} else if room -= rowBytes + len(key); room < 0 {
			list.unkept++
		} else {
			list.locks = append(list.locks, lockRow{strings.Clone(key), lock.LockedFor.Milliseconds()})
		}
	}
	slices.SortFunc(list.locks, byKey)
	return list, nil
}

// amended applies the events, given newest first, that came after the walk, so that a lock
// shows in seconds however seldom the keys are walked. A list that is not whole stays as it is.
func (list lockList) amended(policy string, events []node.Event) lockList {
	if list.at.IsZero() || list.unmatched+list.unkept > 0 {
		return list
	}
	changed := map[string]int64{} // what is left of each key's lock, as at the walk
	for _, e := range slices.Backward(events) {
		if e.Policy != policy || !e.At.After(list.at) {
			continue
		}
		key := shownKey(e.Key)
		switch e.Kind {
		case node.EventUnlock, node.EventReset:
			changed[key] = 0
		case node.EventLock, node.EventPenalty:
			left, known := changed[key]
			if i, listed := slices.BinarySearchFunc(list.locks, lockRow{Key: key}, byKey); listed && !known {
				left = list.locks[i].LockedForMS
			}
			changed[key] = max(left, e.At.Sub(list.at).Milliseconds()+e.For.Milliseconds())
		}
	}
	if len(changed) == 0 {
		return list
	}
	list.locks = slices.DeleteFunc(slices.Clone(list.locks), func(l lockRow) bool { _, is := changed[l.Key]; return is })
	for key, left := range changed {
		list.locks = append(list.locks, lockRow{key, left})
	}
	slices.SortFunc(list.locks, byKey)
	return list
}

func byKey(a, b lockRow) int { return cmp.Compare(a.Key, b.Key) }

// page leaves out the locks that have run out since the walk. An offset past the end gives the last page.
func (list lockList) page(filter string, offset, count int, now time.Time) locksView {
	view := locksView{Total: list.unmatched + list.unkept, Cut: list.unkept > 0, Locks: []lockRow{}}
	for _, lock := range list.locks {
		if lock.LockedForMS -= now.Sub(list.at).Milliseconds(); lock.LockedForMS <= 0 {
			continue
		}
		view.Total++
		if !matches(lock.Key, filter) {
			continue
		}
		if view.Matching%count == 0 && view.Matching <= offset {
			view.Offset, view.Locks = view.Matching, view.Locks[:0]
		}
		if view.Matching++; len(view.Locks) < count {
			view.Locks = append(view.Locks, lock)
		}
	}
	return view
}
