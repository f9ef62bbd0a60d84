package control

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/admin"
)

// Switch is a feature or a source that can be turned off.
type Switch struct {
	Name string `json:"name"`
	On   bool   `json:"on"`
	Origin
}

// SwitchList is every switch that the config has or that is off.
type SwitchList struct {
	Switches []Switch `json:"switches"`
}

// SwitchRequest turns a switch on or off. With For, it goes back on by itself.
type SwitchRequest struct {
	On bool `json:"on"`
	Terms
}

func (c *Controls) switches() map[string]Switch {
	all := map[string]Switch{}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range c.declared {
		all[name] = Switch{Name: name, On: true}
	}
	for _, r := range c.inForce.Load().rules {
		if r.kind == kindSwitchOff {
			all[r.name] = Switch{Name: r.name, Origin: r.Origin}
		}
	}
	return all
}

func (c *Controls) listSwitches(context.Context, *struct{}) (*admin.Body[SwitchList], error) {
	list := slices.AppendSeq([]Switch{}, maps.Values(c.switches()))
	slices.SortFunc(list, func(a, b Switch) int { return strings.Compare(a.Name, b.Name) })
	return &admin.Body[SwitchList]{Body: SwitchList{list}}, nil
}

func (c *Controls) setSwitch(ctx context.Context, in *struct {
	Name string `path:"name" maxLength:"255"`
	Body SwitchRequest
}) (*admin.Body[Switch], error) {
	// A misspelt name must not look like success to someone stopping an outage.
	if all := c.switches(); all[in.Name].Name == "" {
		return nil, admin.NotFound("no switch is named %q; this node's config has [%s]", in.Name, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
	}
	origin, err := in.Body.origin(ctx)
	if err != nil {
		return nil, err
	}
	r := rule{kind: kindSwitchOff, name: in.Name, Origin: origin}
	switch {
	case !in.Body.On:
		err = c.set(ctx, r, "switched off "+in.Name)
	case in.Body.For != "":
		err = admin.Invalid("for: only goes with switching off, since a switch is on unless it is turned off")
	default:
		_, err = c.lift(ctx, r, "switched on "+in.Name)
	}
	return &admin.Body[Switch]{Body: Switch{in.Name, in.Body.On, origin}}, err
}
