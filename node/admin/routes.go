package admin

import (
	"net/http"
	"reflect"

	"github.com/ringfence/ringfence/internal/rest"
	"github.com/ringfence/ringfence/internal/rest/body"
)

func (h *handler) routes() []rest.Route {
	return append([]rest.Route{
		rest.Get("/v1/members", "List the members and their shares of the ring.", h.members),
		rest.Get("/v1/status", "Show a key's usage and lock, and charge nothing.", h.look),
		rest.Get("/v1/locks", "List the locked keys of a policy.", h.locks),
		rest.Post("/v1/lock", "Refuse a key for a time. A longer lock is not shortened.", h.lock),
		rest.Post("/v1/unlock", "End a key's lock and forget its offences. Its usage stays.", h.unlock),
		rest.Post("/v1/reset", "Forget a key's usage, lock and offences.", h.reset),
		rest.Post("/v1/limits", "Give a key limits of its own, in place of every tier's.", h.setLimits),
		rest.Post("/v1/limits/clear", "Return a key to its tier's limits.", h.clearLimits),
		rest.Post("/v1/used", "Set what a key has used of one limit.", h.setUsed),
		rest.Post("/v1/grant", "Add to a key's quota until the window ends. Grants add up.", h.grant).Idempotent(),
		rest.Post("/v1/credits", "Add a credit to a key. The same id again changes nothing.", h.addCredit),
		rest.Post("/v1/credits/void", "Take back what is left of a credit. What was spent stays spent.", h.voidCredit),
		rest.Get("/v1/periods", "List a page of the windows that have ended, for the bill. It is whole only with every next page.", h.periods),
		rest.Post("/v1/charge", "Record a cost that is already spent, even past the quota.", h.charge).Needs(rest.Check).Idempotent(),
		rest.Post("/v1/pause", "Admit nothing for a time. Waiters keep their places, and a longer pause is not shortened.", h.pause).Needs(rest.Check),
		rest.Post("/v1/unpause", "End a key's pause, and touch nothing else.", h.unpause),
		rest.Post("/v1/backoff", "Report an overloaded upstream. The key's rates fall to 70%, once for a burst of reports, and grow back.", h.backoff).Needs(rest.Check),
		rest.Get("/v1/overrides", "List the overrides that are in force.", h.overrides),
		rest.Post("/v1/override", "Change a policy's mode or scale its limits, in every tier and on every member. It replaces any earlier override.", h.override),
		rest.Post("/v1/override/clear", "Return a policy to how it is written.", h.clearOverride),
		rest.Get("/v1/away", "Count the partitions whose state is away or lost.", h.away),
		rest.Post("/v1/away/give-up", "Stop waiting for members and state directories that have not come back. Keys that only they had start from zero.", h.giveUpAway),
		rest.Get("/v1/keys", "List a page of a policy's keys, or those that have used most.", h.keys),
		{
			Method: http.MethodGet, Path: "/v1/export", Need: rest.Read, Serve: h.export, Gives: body.ExportType,
			Summary: "Stream the whole cluster's state. After a failure, the last line is the error, and the answer is cut.",
		},
		{
			Method: http.MethodPost, Path: "/v1/import", Need: rest.Write, Serve: h.importState,
			Takes: body.ExportType, Answer: reflect.TypeFor[body.Imported](),
			Summary: "Merge an export into the cluster. Twice is the same as once.",
		},
	}, h.pageRoutes()...)
}
