package app

import "context"

func outboxService() service { return service{name: "outbox", start: (*App).startOutbox} }

func (a *App) startOutbox(context.Context) error { return nil }
