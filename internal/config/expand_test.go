package config

import (
	"net/url"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

func FuzzAValueFromTheEnvironmentArrivesUnchanged(f *testing.F) {
	for _, seed := range []string{"", "p@ss/w:rd?#%", "${V}", "$${V}", "a\nb: c", "\xff é"} {
		f.Add(seed, "${V}$${V}$$${V}${")
	}
	f.Fuzz(func(t *testing.T, value, template string) {
		expand := func(text string) string {
			w := walker{lookup: func(name string) (string, bool) { return value, name == "V" }, expanded: map[*yaml.Node]bool{}}
			n := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
			w.expand(n, nil)
			w.expand(n, nil) // as through an alias
			return n.Value
		}
		if got := expand("a${V}$${V}"); got != "a"+value+"${V}" {
			t.Errorf("%q became %q", value, got)
		}
		u, err := url.Parse(expand("mysql://weir:${V}@db/weir"))
		if err != nil {
			t.Fatal(err)
		}
		if password, _ := u.User.Password(); password != value || u.Host != "db" {
			t.Errorf("the password %q gives %s", value, u)
		}
		if got := expand(template); !strings.Contains(template, "${") && got != template {
			t.Errorf("%q became %q", template, got)
		}
	})
}
