package control

import (
	"context"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/listen"
)

// Target is whom a block keeps out: an address range or a user, not both.
type Target struct {
	Address string `json:"address,omitempty" query:"address" example:"203.0.113.0/24"`
	User    string `json:"user,omitempty" query:"user" maxLength:"255"`
}

// Block keeps a target off every public listener.
type Block struct {
	Target
	Origin
}

// BlockList is every block in force.
type BlockList struct {
	Blocks []Block `json:"blocks"`
}

// BlockRequest asks for a block.
type BlockRequest struct {
	Target
	Terms
}

func (t Target) rule(origin Origin) (rule, error) {
	if (t.Address == "") == (t.User == "") {
		return rule{}, admin.Invalid("name either an address or a user")
	}
	if t.User != "" {
		return rule{kind: kindUser, name: t.User, Origin: origin}, nil
	}
	var r listen.Range
	if err := r.UnmarshalText([]byte(t.Address)); err != nil {
		return rule{}, admin.Invalid("address: %v", err)
	}
	return rule{kind: kindAddress, name: r.String(), Origin: origin}, nil
}

func (r rule) block() Block {
	if r.kind == kindUser {
		return Block{Target{User: r.name}, r.Origin}
	}
	return Block{Target{Address: r.name}, r.Origin}
}

func (c *Controls) listBlocks(context.Context, *struct{}) (*admin.Body[BlockList], error) {
	list := []Block{}
	for _, r := range c.inForce.Load().rules {
		if r.kind == kindUser || r.kind == kindAddress {
			list = append(list, r.block())
		}
	}
	return &admin.Body[BlockList]{Body: BlockList{list}}, nil
}

func (c *Controls) addBlock(ctx context.Context, in *admin.Body[BlockRequest]) (*admin.Body[Block], error) {
	origin, err := in.Body.origin(ctx)
	if err != nil {
		return nil, err
	}
	r, err := in.Body.rule(origin)
	if err != nil {
		return nil, err
	}
	return &admin.Body[Block]{Body: r.block()}, c.set(ctx, r, "blocked "+r.kind+" "+r.name)
}

func (c *Controls) liftBlock(ctx context.Context, in *Target) (*struct{}, error) {
	r, err := in.rule(callerNow(ctx))
	if err != nil {
		return nil, err
	}
	found, err := c.lift(ctx, r, "unblocked "+r.kind+" "+r.name)
	if err == nil && !found {
		err = admin.NotFound("%s %s is not blocked", r.kind, r.name)
	}
	return nil, err
}
