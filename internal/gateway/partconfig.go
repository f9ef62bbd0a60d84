package gateway

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/gateway/memo"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/setting"
	"github.com/weirproject/weir/internal/source"
)

func (b *routeBuilder) buildPart(index int, name string) *part {
	c, r := b.route.config.Parts[name], b.report.At("parts", name)
	p := &part{name: name, index: index, config: c, member: append(rawjson.AppendString(nil, name), ':')}
	source.CheckName(r, name)
	if c.Switch != "" {
		source.CheckName(r.At("switch"), c.Switch)
	}
	notNegative(r, "timeout", c.Timeout)
	notNegative(r, "cache", c.Cache)
	if slices.ContainsFunc(c.PassErrors, func(status int) bool { return status < 400 || status > 599 }) {
		r.At("pass_errors").Errorf("must list statuses from 400 to 599")
	}
	var err error
	p.pick, err = compilePick(&c.Pick)
	report(r, err, "pick")
	p.fallback = c.Fallback.compile(r.At("fallback"))

	earlierRefs := len(b.parser.Refs)
	p.when, p.unless = b.condition(r.At("when"), c.When), b.condition(r.At("unless"), c.Unless)
	if site, ok := b.site(r, "from", c.From); ok {
		site.Name = b.route.pattern + " " + name
		p.call = c.Call.Compile(site)
		p.retried = c.Idempotent || !p.writes() && retriesReads(site.Source)
		_, address := site.Source.Address()
		p.id = memo.AddList(nil, []string{site.Name, address, fmt.Sprint(site.Source.Headers), c.Call.Fingerprint()}).Key()
	}
	p.needs = b.needs(r, c.After, b.parser.Refs[earlierRefs:])

	if p.writes() {
		const why = "is for reads: a write is never cached, shared or served stale"
		refuseKeys(r, why, map[string]bool{"cache": c.Cache > 0})
		refuseKeys(r.At("fallback"), why, map[string]bool{"stale": p.fallback.stale > 0})
	}
	return p
}

// retriesReads asks for a retry section. Without one, a source's timeout is the
// most that a page waits for it.
func retriesReads(config source.Config) bool { return config.Guard.Retry != (guard.RetryConfig{}) }

func (b *routeBuilder) condition(r setting.Report, text string) *ref.Ref {
	if text == "" {
		return nil
	}
	condition, err := b.parser.Ref(text)
	report(r, err)
	return condition
}

// needs returns the indexes of the parts that one must wait for.
func (b *routeBuilder) needs(r setting.Report, after []string, refs []*ref.Ref) []int {
	var needs []int
	for _, name := range after {
		if index := slices.Index(b.parser.Parts, name); index >= 0 {
			needs = append(needs, index)
		} else {
			r.At("after").Errorf("the route has no part %q", name)
		}
	}
	for _, reference := range refs {
		if reference.Root == ref.Parts {
			needs = append(needs, reference.Part)
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}

func compilePick(node *yaml.Node) (rawjson.Pick, error) {
	if node.Kind == 0 {
		return nil, nil
	}
	var fields []string
	if node.Decode(&fields) != nil || len(fields) == 0 {
		return nil, errors.New("must list the fields to keep, as in [id, owner.name]")
	}
	return rawjson.NewPick(fields)
}

// fallback is a [Fallback], compiled. The zero value has nothing to offer.
type fallback struct {
	stale  time.Duration
	static []byte
}

func (c *Fallback) compile(r setting.Report) fallback {
	if c == nil {
		return fallback{}
	}
	notNegative(r, "stale", c.Stale)
	f := fallback{stale: c.Stale}
	var err error
	switch hasValue := c.Value.Kind != 0; {
	case hasValue && c.File != "":
		r.Errorf("takes a value or a file, not both")
	case hasValue:
		f.static, err = ref.Static(&c.Value)
		report(r, err, "value")
	case c.File != "":
		f.static, err = readJSONFile(c.File)
		report(r, err, "file")
	case c.Stale == 0:
		r.Errorf("needs stale, value or file; for an empty part, write {value: null}")
	}
	return f
}

func readJSONFile(path setting.Path) ([]byte, error) {
	content, err := os.ReadFile(string(path))
	if err != nil {
		return nil, err
	}
	if content = rawjson.Trim(content); !rawjson.Valid(content) {
		return nil, fmt.Errorf("%s is not one JSON document in UTF-8", path)
	}
	return content, nil
}
