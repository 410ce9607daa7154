package admin

import (
	"fmt"
	"net/http"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
	"github.com/ringfence/ringfence/node"
)

func (h *handler) away(r *http.Request, _ rest.None) (body.Away, error) {
	return awayIn(h.Node.Survey(r.Context())), nil
}

func awayIn(reports []node.Report) (sum body.Away) {
	for _, report := range reports {
		s := report.Stats
		sum.Away, sum.Lost = sum.Away+s.Away, sum.Lost+s.LostNow
		if s.LostNow > 0 && (sum.LostAt == nil || s.LostAt.After(*sum.LostAt)) {
			sum.LostAt = new(s.LostAt.UTC())
		}
		if report.Err != nil {
			sum.Warning = fmt.Sprintf("not every member answered, %s for one, so these figures may be low", report.Member.Addr)
		}
	}
	return sum
}

func (h *handler) giveUpAway(r *http.Request, none rest.None) (body.Away, error) {
	if err := h.Node.GiveUpAway(node.WithCaller(r.Context(), r.RemoteAddr)); err != nil {
		return body.Away{}, err
	}
	h.Logger.Warn("gave up the state that is away", "caller", r.RemoteAddr)
	return h.away(r, none)
}
