// Package importer adds the rows of a file to the catalog, and reports on them.
package importer

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/links/linkcsv"
)

const (
	// linksPerWrite and bytesPerWrite keep a transaction short.
	linksPerWrite, bytesPerWrite = 2048, 2 << 20
	// So many are gathered and sorted before any is written.
	gatheredLinks, gatheredBytes = 32 * linksPerWrite, 8 * bytesPerWrite

	// maxPretended bounds a dry run's memory. Past it, a code that the file
	// repeats is noticed only if it first came among those.
	maxPretended = 2_000_000

	maxErrors       = 1000
	maxUnknownHosts = 100
)

// Report says what became of a file's links. A row with two short links counts twice.
type Report struct {
	DryRun   bool `json:"dry_run"`
	Imported int  `json:"imported"`
	Skipped  int  `json:"skipped"` // there already with the same target, or deleted in the old tool
	Failed   int  `json:"failed"`
	// Errors explains the first failures, by line.
	Errors []linkcsv.RowError `json:"errors"`
	// UnknownHosts are no configured domains, so their links went to the default one.
	UnknownHosts []string `json:"unknown_hosts"`
	// IgnoredColumns may hold what the file calls its clicks or dates.
	IgnoredColumns []string `json:"ignored_columns"`
}

// Importer imports one file. It never changes a link that exists.
type Importer struct {
	Catalog *catalog.Catalog
	Domains link.Domains
	DryRun  bool

	report   Report
	domains  map[string]*link.Domain // by a host as the file spells it
	gathered []numbered
	bytes    int
	// pretended holds the hash of each key that a dry run would have stored, and of its target.
	pretended map[uint64]uint64
	seed      maphash.Seed
}

// numbered is a link with its place in the file and among those gathered.
type numbered struct {
	*link.Link
	line, order int
	prefix      uint64 // the code's first bytes, so that a sort seldom follows the pointer
}

// Run reads file to its end. After an error the report covers what was stored.
func (im *Importer) Run(ctx context.Context, file *linkcsv.Reader) (*Report, error) {
	im.report = Report{DryRun: im.DryRun, Errors: []linkcsv.RowError{}, UnknownHosts: []string{}, IgnoredColumns: file.IgnoredColumns()}
	im.domains, im.pretended, im.seed = map[string]*link.Domain{}, map[uint64]uint64{}, maphash.MakeSeed()
	for {
		row, err := file.Read()
		if fault, ok := errors.AsType[*linkcsv.RowError](err); ok {
			im.fail(*fault)
			continue
		}
		switch {
		case errors.Is(err, io.EOF):
			err = im.write(ctx)
			im.trimErrors()
			return &im.report, err
		case err != nil:
			return &im.report, err
		}
		if im.add(&row); len(im.gathered) >= gatheredLinks || im.bytes >= gatheredBytes {
			if err := im.write(ctx); err != nil {
				return &im.report, err
			}
		}
	}
}

// add queues a link for each of the row's names. The first gets its clicks.
func (im *Importer) add(row *linkcsv.Row) {
	if row.Deleted {
		im.report.Skipped += len(row.Names)
		return
	}
	first := len(im.gathered)
	for _, name := range row.Names {
		l := new(row.Link)
		l.Key = link.Key{Domain: im.domain(name.Host).Name, Code: name.Code}
		if !slices.ContainsFunc(im.gathered[first:], func(earlier numbered) bool { return earlier.Key == l.Key }) {
			im.gathered = append(im.gathered, numbered{l, row.Line, len(im.gathered), prefixOf(l.Code)})
			im.bytes += sizeOf(l)
			row.Link.Clicks, row.Link.BotClicks = 0, 0
		}
	}
}

func prefixOf(code string) uint64 {
	var first [8]byte
	copy(first[:], code)
	return binary.BigEndian.Uint64(first[:])
}

func sizeOf(l *link.Link) int {
	size := len(l.Code) + len(l.URL) + len(l.Title)
	for _, tag := range l.Tags {
		size += len(tag)
	}
	return size
}

func (im *Importer) domain(host string) *link.Domain {
	if domain := im.domains[host]; domain != nil {
		return domain
	}
	domain := im.Domains.Find(host)
	if len(im.report.UnknownHosts) < maxUnknownHosts {
		if im.domains[host] = cmp.Or(domain, im.Domains.Default()); domain == nil {
			im.report.UnknownHosts = append(im.report.UnknownHosts, host)
		}
	}
	return cmp.Or(domain, im.Domains.Default())
}

// write stores the gathered links. Each transaction takes neighbouring codes,
// and so rewrites a small part of their index instead of all of it.
func (im *Importer) write(ctx context.Context) error {
	slices.SortFunc(im.gathered, func(a, b numbered) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return cmp.Or(strings.Compare(a.Code, b.Code), cmp.Compare(a.order, b.order))
	})
	for rest := im.gathered; len(rest) > 0; {
		count := 0
		for size := 0; count < min(len(rest), linksPerWrite) && size < bytesPerWrite; count++ {
			size += sizeOf(rest[count].Link)
		}
		if err := im.writeBatch(ctx, rest[:count]); err != nil {
			return err
		}
		rest = rest[count:]
	}
	im.gathered, im.bytes = im.gathered[:0], 0
	return nil
}

func (im *Importer) writeBatch(ctx context.Context, batch []numbered) error {
	slices.SortFunc(batch, func(a, b numbered) int { return cmp.Compare(a.order, b.order) })
	links := make([]*link.Link, len(batch))
	for i, l := range batch {
		links[i] = l.Link
	}
	add := im.Catalog.Add
	if im.DryRun {
		add = im.pretend
	}
	holders, err := add(ctx, links)
	if err != nil {
		return err
	}
	for i, l := range batch {
		switch holder := holders[i]; {
		case holder == l.Link:
			im.report.Imported++
		case holder.URL == l.URL:
			im.report.Skipped++
		default:
			im.fail(linkcsv.RowError{Line: l.line, Reason: fmt.Sprintf("the code %q is taken by a link with another target", l.Code)})
		}
	}
	return nil
}

// pretend answers as [catalog.Catalog.Add] would.
func (im *Importer) pretend(ctx context.Context, links []*link.Link) ([]*link.Link, error) {
	keys := make([]link.Key, len(links))
	for i, l := range links {
		keys[i] = l.Key
	}
	existing, err := im.Catalog.Find(ctx, keys)
	holders := make([]*link.Link, len(links))
	for i, l := range links {
		key, target := maphash.Comparable(im.seed, l.Key), maphash.String(im.seed, l.URL)
		switch earlier, repeated := im.pretended[key]; {
		case existing[l.Key] != nil:
			holders[i] = existing[l.Key]
		case !repeated:
			if holders[i] = l; len(im.pretended) < maxPretended {
				im.pretended[key] = target
			}
		case earlier == target:
			holders[i] = &link.Link{URL: l.URL}
		default:
			holders[i] = &link.Link{}
		}
	}
	return holders, err
}

func (im *Importer) fail(fault linkcsv.RowError) {
	im.report.Failed++
	if im.report.Errors = append(im.report.Errors, fault); len(im.report.Errors) >= 2*maxErrors {
		im.trimErrors()
	}
}

// trimErrors sorts, since a taken code is found later than a bad row below it.
func (im *Importer) trimErrors() {
	slices.SortStableFunc(im.report.Errors, func(a, b linkcsv.RowError) int { return cmp.Compare(a.Line, b.Line) })
	im.report.Errors = im.report.Errors[:min(len(im.report.Errors), maxErrors)]
}
