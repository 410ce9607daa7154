package admin

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

const (
	// maxTransfers bounds the exports under way, and apart from them the imports, so that
	// readers cannot keep an import out.
	maxTransfers = 2
	// stallTimeout ends a transfer whose caller has stopped. One that moves may take any time.
	stallTimeout = time.Minute
)

// stream is the body of an import or the answer to an export. It moves the server's
// deadlines on as it goes, unless a middleware hides them.
type stream struct {
	w       http.ResponseWriter
	r       *http.Request
	bytes   int64
	readErr error
}

func (s *stream) Read(p []byte) (int, error) {
	_ = http.NewResponseController(s.w).SetReadDeadline(time.Now().Add(stallTimeout))
	s.answerWithin(2 * stallTimeout)
	n, err := s.r.Body.Read(p)
	if s.bytes += int64(n); err != nil && !errors.Is(err, io.EOF) {
		s.readErr = err
	}
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.answerWithin(stallTimeout)
	n, err := s.w.Write(p)
	s.bytes += int64(n)
	return n, err
}

func (s *stream) answerWithin(d time.Duration) {
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(d))
}

// breakOff ends an answer whose status has been sent. Its last line gives the cause, and a
// deadline in the past then cuts it, so that no client takes it for a whole one.
func (s *stream) breakOff(cause error) {
	_, _ = io.WriteString(s, "\n")
	_ = json.NewEncoder(s).Encode(explain(cause))
	_ = http.NewResponseController(s.w).Flush()
	s.answerWithin(-time.Hour)
}

// transfer runs an export or an import, if one of turns is free, and logs how it ended.
func (h *handler) transfer(name string, turns chan struct{}, s *stream, run func() error) error {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	default:
		return rest.Refuse(http.StatusServiceUnavailable, "this member is at its limit of %d %ss at once", maxTransfers, name)
	}
	s.answerWithin(stallTimeout)
	err := run()
	if log := h.Logger.With("caller", s.r.RemoteAddr, "bytes", s.bytes); err != nil {
		log.Warn(name+" failed", "err", err)
	} else {
		log.Info(name + " done")
	}
	return err
}

func (h *handler) export(w http.ResponseWriter, r *http.Request) error {
	rest.Describe(w.Header(), body.ExportType)
	if r.Method == http.MethodHead {
		return nil
	}
	s := &stream{w: w, r: r}
	err := h.transfer("export", h.exports, s, func() error { return h.Node.Export(r.Context(), s) })
	if err != nil && s.bytes > 0 {
		s.breakOff(err)
		return nil
	}
	return err
}

func (h *handler) importState(w http.ResponseWriter, r *http.Request) error {
	s := &stream{w: w, r: r}
	err := h.transfer("import", h.imports, s, func() error { return h.Node.Import(r.Context(), s) })
	switch {
	case s.readErr != nil:
		return rest.BadRequest("reading the body: %v", s.readErr)
	case err == nil:
		rest.Reply(w, http.StatusOK, body.Imported{Bytes: s.bytes})
	}
	return err
}
