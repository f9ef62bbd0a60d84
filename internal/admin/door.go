package admin

import (
	"net/http"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/listen"
)

// door bounds the calls in progress to one scope's operations, and the bytes of
// their bodies. Each scope has its own, so a flood of publishes holds up neither
// deliveries nor the operator who would stop it.
type door struct {
	gate   *guard.Gate
	bodies *listen.BodyRoom
}

func newDoor(cfg Config, scope Scope) *door {
	gate, _ := guard.NewGate(guard.GateConfig{Name: "admin." + string(scope), MaxInFlight: cfg.MaxInFlight}) // Check has seen the number
	return &door{gate: gate, bodies: listen.NewBodyRoom("admin.body_memory", int64(cfg.BodyMemory))}
}

// pass is a call's place behind a door.
type pass struct {
	door  *door
	slot  *guard.Slot
	bytes int64
}

// enter finds room for a call that reads at most maxBody bytes into memory.
func (d *door) enter(r *http.Request, maxBody int64) (pass, error) {
	slot, err := d.gate.Enter(r.Context())
	if err != nil {
		return pass{}, err
	}
	taken, err := d.bodies.Take(r.Context(), r, maxBody)
	if err != nil {
		slot.Release()
		return pass{}, err
	}
	return pass{d, slot, taken}, nil
}

func (p pass) release() {
	p.door.bodies.Give(p.bytes)
	p.slot.Release()
}
