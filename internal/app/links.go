package app

import "context"

func linksService() service { return service{name: "links", start: (*App).startLinks} }

func (a *App) startLinks(context.Context) error { return nil }
