package app

import "context"

func pushService() service { return service{name: "push", start: (*App).startPush} }

func (a *App) startPush(context.Context) error { return nil }
