package links

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/importer"
	"github.com/weirproject/weir/internal/links/linkcsv"
	"github.com/weirproject/weir/internal/listen"
)

// maxImports is how many imports a node runs at once.
const maxImports = 4

var importParameters = []*huma.Param{
	{Name: "dry_run", In: "query", Description: "Report, and store nothing", Schema: &huma.Schema{Type: "boolean"}},
	{Name: "date_order", In: "query", Description: "How to read 01/02/2024", Schema: &huma.Schema{Type: "string", Enum: []any{"dmy", "mdy"}}},
	{Name: "tz", In: "query", Description: "The zone of times that name none; UTC if absent", Schema: &huma.Schema{Type: "string"}},
}

func describeImport(op huma.Operation) huma.Operation {
	op.Parameters = importParameters
	op.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{csvType: {}}}
	op.Responses = map[string]*huma.Response{"200": {
		Description: "{imported, skipped, failed, errors: [{line, reason}], unknown_hosts, ignored_columns}", Content: map[string]*huma.MediaType{"application/json": {}},
	}}
	return op
}

func (s *Service) importFile(w http.ResponseWriter, r *http.Request) error {
	job := importer.Importer{Catalog: s.catalog, Domains: s.domains}
	options, err := s.readImportParameters(r.URL.Query(), &job.DryRun)
	if err != nil {
		return err
	}
	select {
	case s.imports <- struct{}{}:
		defer func() { <-s.imports }()
	default:
		return guardhttp.NewProblem(guard.Overloaded, fmt.Sprintf("%d imports are running already", maxImports))
	}
	stream := listen.NewProgress(w, r, s.timeouts)
	defer stream.Finish()
	file, err := linkcsv.NewReader(upload{stream}, options)
	if errors.Is(err, linkcsv.ErrNoHeader) {
		return admin.Invalid("%v", err)
	} else if err != nil {
		return err
	}
	report, err := job.Run(guard.WithClass(r.Context(), guard.Batch), file)
	if err != nil {
		problem := guardhttp.ProblemOf(err)
		problem.Detail = fmt.Sprintf("the import stopped after %d links (%v); run it again for the rest", report.Imported, problem)
		return errors.Join(problem, err)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(stream).Encode(report) // a client that left cannot be told
	return nil
}

func (s *Service) readImportParameters(query url.Values, dryRun *bool) (options linkcsv.Options, err error) {
	for name := range maps.Keys(query) { // a misspelt dry_run must not import
		if !slices.ContainsFunc(importParameters, func(p *huma.Param) bool { return p.Name == name }) {
			return options, admin.Invalid("unknown query parameter %.40q", name)
		}
	}
	if text := query.Get("dry_run"); text == "" {
		*dryRun = query.Has("dry_run")
	} else if *dryRun, err = strconv.ParseBool(text); err != nil {
		return options, admin.Invalid("dry_run must be true or false")
	}
	options = linkcsv.Options{DateOrder: linkcsv.DateOrder(strings.ToLower(query.Get("date_order"))), Schemes: s.schemes}
	if !slices.Contains([]linkcsv.DateOrder{"", linkcsv.DayFirst, linkcsv.MonthFirst}, options.DateOrder) {
		return options, admin.Invalid("date_order must be %s or %s", linkcsv.DayFirst, linkcsv.MonthFirst)
	}
	options.Zone, err = loadZone(query.Get("tz"))
	return options, err
}

// upload blames the client, not the database, for a body that breaks off.
type upload struct{ io.Reader }

func (u upload) Read(buf []byte) (int, error) {
	n, err := u.Reader.Read(buf)
	if err != nil && !errors.Is(err, io.EOF) {
		err = admin.Invalid("the upload broke off or stalled")
	}
	return n, err
}
