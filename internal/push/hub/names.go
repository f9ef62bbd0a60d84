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
	a, prefix := split(name)
	if a.Namespace = n[prefix]; a.Namespace == nil {
		return address{}, wire.ErrUnknownChannel.Because("push.namespaces has no %q", prefix)
	}
	if a.Delivery == Acked && strings.Trim(a.users, ",") == "" {
		return address{}, wire.ErrBadRequest.Because("an acked channel ends in its users, as in notice:alerts#42")
	}
	return a, nil
}

func split(name string) (a address, namespace string) {
	rest, private := strings.CutPrefix(name, "$")
	a = address{name: name, private: private}
	if i := strings.LastIndexByte(rest, '#'); i >= 0 {
		rest, a.users, a.limited = rest[:i], rest[i+1:], true
	}
	if prefix, _, found := strings.Cut(rest, ":"); found {
		return a, prefix
	}
	return a, defaultNamespace
}

func namespaceOf(channel string) string {
	_, namespace := split(channel)
	return namespace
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
