package hub

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weirproject/weir/internal/push/inbox"
	"github.com/weirproject/weir/internal/push/wire"
)

// namespaces maps a prefix to its settings, defaults filled in.
type namespaces map[string]*Namespace

func newNamespaces(configured map[string]Namespace) namespaces {
	all := namespaces{}
	for name := range builtIn {
		all[name] = new(Namespace{}.withDefaults(name))
	}
	for name, n := range configured {
		all[name] = new(n.withDefaults(name))
	}
	return all
}

// address is a channel's name taken apart: [$][namespace:]rest[#user,user].
type address struct {
	*Namespace
	name    string
	users   string // what follows the last '#'
	limited bool   // there is a '#'
	private bool   // it begins with '$'
}

func (n namespaces) parse(name string) (address, error) {
	if name == "" || len(name) > inbox.MaxNameBytes || !utf8.ValidString(name) {
		return address{}, wire.ErrBadRequest.Because("a channel's name is 1 to %d bytes of UTF-8", inbox.MaxNameBytes)
	}
	a := address{name: name}
	rest, private := strings.CutPrefix(name, "$")
	if i := strings.LastIndexByte(rest, '#'); i >= 0 {
		rest, a.users, a.limited = rest[:i], rest[i+1:], true
	}
	prefix, _, found := strings.Cut(rest, ":")
	if !found {
		prefix = defaultNamespace
	}
	if a.Namespace, a.private = n[prefix], private; a.Namespace == nil {
		return address{}, wire.ErrUnknownChannel.Because("push.namespaces has no %q", prefix)
	}
	if a.Delivery == Acked && strings.Trim(a.users, ",") == "" {
		return address{}, wire.ErrBadRequest.Because("an acked channel ends in its users, as in %s#42", rest)
	}
	return a, nil
}

// retention is nil for a channel that is not durable, or whose namespace has
// left the config: a slip there must not prune anything.
func (n namespaces) retention(channel string) *inbox.Retention {
	if a, err := n.parse(channel); err == nil && a.Delivery == Durable {
		return &a.Retention
	}
	return nil
}

func (a address) names(user string) bool {
	for named := range strings.SplitSeq(a.users, ",") {
		if named == user && user != "" {
			return true
		}
	}
	return false
}

func (a address) recipients() []string {
	users := slices.Sorted(strings.FieldsFuncSeq(a.users, func(r rune) bool { return r == ',' }))
	return slices.Compact(users)
}

// openTo reports whether user may subscribe without a subscription token.
func (a address) openTo(user string) bool {
	switch {
	case a.private:
		return false
	case a.limited:
		return a.names(user)
	default:
		return a.Subscribe == Anyone || a.Subscribe == Authenticated && user != ""
	}
}
