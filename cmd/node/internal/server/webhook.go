package server

import (
	"log/slog"

	"github.com/ringfence/ringfence/cmd/node/internal/config"
	"github.com/ringfence/ringfence/cmd/node/internal/webhook"
	"github.com/ringfence/ringfence/node"
)

// addWebhook makes the node's events go to the webhook too. It gives nil if there is none.
func addWebhook(c *node.Config, w config.Webhook, log *slog.Logger) (*webhook.Sender, error) {
	if w.URL == nil {
		return nil, nil
	}
	keys, err := w.Keys()
	if err != nil {
		return nil, err
	}
	sender := webhook.New(webhook.NewReceiver(w.URL, keys), log)
	logEvent := logEvents(log) // the node's own log may block, which would hold up the next event
	c.OnEvent = func(e node.Event) {
		sender.Send(e)
		logEvent(e)
	}
	return sender, nil
}
