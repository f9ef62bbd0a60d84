package app

type sourcing struct{}
