package links

import (
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/internal/admin"
	"github.com/weirproject/weir/internal/links/catalog"
	"github.com/weirproject/weir/internal/links/link"
)

// maxRequestBytes fits a link at every limit, with each character escaped.
const maxRequestBytes = 128 << 10

func (s *Service) register(api *admin.API) {
	op := func(id, method, path, summary string) huma.Operation {
		return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, Tags: []string{"links"}, MaxBodyBytes: maxRequestBytes}
	}
	const scope, one = admin.ScopeLinks, "/api/links/{code}"
	s.registerCreate(api, op("create-link", http.MethodPost, "/api/links", "Make a link"))
	admin.Register(api, scope, op("list-links", http.MethodGet, "/api/links", "List or search links, the last added first"), s.list)
	admin.Register(api, scope, op("get-link", http.MethodGet, one, "Read a link"), s.get)
	admin.Register(api, scope, op("edit-link", http.MethodPatch, one, "Change a link"), s.edit)
	admin.Register(api, scope, op("delete-link", http.MethodDelete, one, "Delete a link"), s.delete)
	admin.Register(api, scope, op("get-link-stats", http.MethodGet, one+"/stats", "Read a link's statistics"), s.stats)
	admin.Register(api, scope, op("get-link-qr", http.MethodGet, one+"/qr", "Draw a link's QR code"), s.qr)
	admin.Register(api, scope, op("list-link-domains", http.MethodGet, "/api/links:domains", "List the domains, the default one first"), s.listDomains)
	api.Handle(scope, describeImport(op("import-links", http.MethodPost, "/api/links:import", "Import a CSV file")), s.importFile)
	api.Handle(scope, describeExport(op("export-links", http.MethodGet, "/api/links:export", "Export every link as CSV")), s.exportFile)
}

// Address names a link in a call.
type Address struct {
	Code   string `path:"code"`
	Domain string `query:"domain" doc:"A configured host; absent for the default domain"`
}

// key also takes a domain that is no longer configured, whose links must
// still be within reach.
func (s *Service) key(a Address) link.Key {
	if domain := s.domains.Find(a.Domain); domain != nil {
		a.Domain = domain.Name
	}
	return link.Key{Domain: a.Domain, Code: a.Code}
}

func (s *Service) configuredDomain(name string) (*link.Domain, error) {
	if domain := s.domains.Find(name); domain != nil {
		return domain, nil
	}
	return nil, admin.Invalid("the domain %.80q is not in links.base_url or links.domains", name)
}

// explain turns the catalog's answers of no into problems.
func (s *Service) explain(key link.Key, err error) error {
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return admin.NotFound("no link has the code %.80q on %.80s", key.Code, s.domains.Of(key).Host)
	case errors.Is(err, catalog.ErrCodeTaken):
		return admin.Conflict("the code %q is taken on %s", key.Code, s.domains.Of(key).Host)
	case errors.Is(err, catalog.ErrKeyReused):
		return admin.Conflict("this Idempotency-Key was used for a different request")
	}
	return err
}
