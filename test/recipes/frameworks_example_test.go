package recipes

import (
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/labstack/echo/v5"

	"github.com/ringfence/ringfence/limiter"
	"github.com/ringfence/ringfence/limiter/httplimit"
)

type middleware = func(http.Handler) http.Handler

func withChi(limit middleware, handle http.HandlerFunc) http.Handler {
	router := chi.NewRouter()
	router.Use(limit) // chi
	router.Get("/orders", handle)
	return router
}

func withEcho(limit middleware, handle http.HandlerFunc) http.Handler {
	e := echo.New()
	e.Use(echo.WrapMiddleware(limit)) // echo
	e.GET("/orders", echo.WrapHandler(handle))
	return e
}

func withGin(limit middleware, handle http.HandlerFunc) http.Handler {
	gin.SetMode(gin.TestMode)
	router := gin.New()
	router.Use(func(c *gin.Context) {
		admitted := false
		limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			admitted, c.Request = true, r
			c.Next()
		})).ServeHTTP(c.Writer, c.Request)
		if !admitted {
			c.Abort()
		}
	})
	router.GET("/orders", gin.WrapF(handle))
	return router
}

func withConnect(api *limiter.Limiter, mux *http.ServeMux) http.Handler {
	failures := connecthttp.NewErrorWriter()
	handler := httplimit.Middleware(httplimit.Config{
		Checks: httplimit.ByHeader(api, "X-Api-Key"),
		Reject: func(w http.ResponseWriter, r *http.Request, d limiter.Decision) {
			code := connect.CodeResourceExhausted
			if d.Reason == limiter.Unreachable {
				code = connect.CodeUnavailable
			}
			_ = failures.Write(w, r, connect.NewError(code, d.Reason.String()))
		},
	})(mux)
	return handler
}
