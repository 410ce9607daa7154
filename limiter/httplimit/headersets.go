package httplimit

import (
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"

	"github.com/felixge/httpsnoop"

	"github.com/ringfence/ringfence/limiter/internal/report"
)

// serveWithOneSet runs next, and of the X-RateLimit headers that w has already and those
// that next adds, sends one set. The handler's writer has the same interfaces as w.
func serveWithOneSet(next http.Handler, w http.ResponseWriter, r *http.Request) {
	s := &headerSets{header: w.Header()}
	next.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(send httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(code int) {
				if code < http.StatusOK {
					s.remember()
				} else {
					s.choose()
				}
				send(code)
			}
		},
		Write: func(send httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(b []byte) (int, error) { s.choose(); return send(b) }
		},
		WriteString: func(send httpsnoop.WriteStringFunc) httpsnoop.WriteStringFunc {
			return func(text string) (int, error) { s.choose(); return send(text) }
		},
		ReadFrom: func(send httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(from io.Reader) (int64, error) { s.choose(); return send(from) }
		},
		Flush: func(send httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { s.choose(); send() }
		},
		FlushError: func(send httpsnoop.FlushErrorFunc) httpsnoop.FlushErrorFunc {
			return func() error { s.choose(); return send() }
		},
	}), r)
	s.choose()
}

// headerSets reads the nth values of the X-RateLimit headers as the nth set. The first is ours.
type headerSets struct {
	header http.Header
	ours   [len(report.Names)]string // kept only once there is an interim response
	chosen bool
}

// remember keeps our set, since a reverse proxy clears the headers after an interim response.
func (s *headerSets) remember() {
	for i, name := range report.Names {
		if s.ours[i] == "" {
			s.ours[i] = s.header.Get(name)
		}
	}
}

// choose leaves only the set with least remaining.
func (s *headerSets) choose() {
	if s.chosen {
		return
	}
	s.chosen = true
	for i, name := range report.Names {
		if s.ours[i] != "" {
			s.header[name] = slices.Insert(s.header[name], 0, s.ours[i])
		}
	}
	best, least := 0, math.Inf(1)
	for i, text := range s.header[report.RemainingName] {
		if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n < least {
			best, least = i, n
		}
	}
	for _, name := range report.Names {
		if values := s.header[name]; best < len(values) {
			s.header[name] = values[best : best+1]
		} else {
			delete(s.header, name)
		}
	}
}
