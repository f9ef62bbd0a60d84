package app

import "context"

func gatewayService() service { return service{name: "gateway", start: (*App).startGateway} }

func (a *App) startGateway(context.Context) error { return nil }
