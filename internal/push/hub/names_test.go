package hub

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirproject/weir/internal/push/inbox"
)

func FuzzANameOpensAChannelOnlyToWhomItShould(f *testing.F) {
	for _, name := range []string{"a", "a#42", "a#4,42", "$a#42", "open:a", "open:a#", "open:a#7", "$open:a", "notice:a#42,,42", "notice:a#,", "a#42#7", "a#b:c", "\xff"} {
		f.Add(name, "42")
		f.Add(name, "")
	}
	all := newNamespaces(map[string]Namespace{"open": {Subscribe: Anyone}})
	f.Fuzz(func(t *testing.T, name, user string) {
		a, err := all.parse(name)
		if err != nil {
			return
		}
		if len(name) > inbox.MaxNameBytes || a.Namespace != all[namespaceOf(name)] {
			t.Fatalf("taken as %+v", a)
		}
		want := strings.HasPrefix(name, "open:")
		if parts := strings.Split(name, "#"); len(parts) > 1 {
			want = name[0] != '$' && user != "" && slices.Contains(strings.Split(parts[len(parts)-1], ","), user)
		}
		if a.openTo(user) != want {
			t.Fatalf("open to the user: %v", !want)
		}
		if a.Delivery == Acked && (len(a.recipients()) == 0 || slices.Contains(a.recipients(), user) != a.names(user)) {
			t.Fatalf("its recipients are %q", a.recipients())
		}
	})
}
