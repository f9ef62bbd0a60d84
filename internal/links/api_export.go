package links

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/internal/links/link"
	"github.com/weirproject/weir/internal/links/linkcsv"
	"github.com/weirproject/weir/internal/listen"
)

const (
	csvType          = "text/csv"
	linksPerExported = 4096 // read at a time; no connection is held while the client reads
)

func describeExport(op huma.Operation) huma.Operation {
	op.Responses = map[string]*huma.Response{"200": {Description: "The links, in the order they were stored", Content: map[string]*huma.MediaType{csvType: {}}}}
	return op
}

func (s *Service) exportFile(w http.ResponseWriter, r *http.Request) error {
	stream := listen.NewProgress(w, r, s.timeouts)
	defer stream.Finish()
	ctx := guard.WithClass(r.Context(), guard.Batch)
	links, err := s.countedAfter(ctx, 0)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", csvType+"; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="links.csv"`)
	file := linkcsv.NewWriter(stream, s.domains)
	for err == nil && len(links) > 0 {
		if err = file.Write(links...); err == nil {
			links, err = s.countedAfter(ctx, links[len(links)-1].ID)
		}
	}
	if err == nil {
		err = file.Flush()
	}
	if err != nil {
		slog.Warn("an export was cut short", "error", err)
		panic(http.ErrAbortHandler) // so that the client cannot take it for whole
	}
	return nil
}

func (s *Service) countedAfter(ctx context.Context, id uint64) ([]*link.Link, error) {
	links, err := s.catalog.After(ctx, id, linksPerExported)
	if err != nil {
		return nil, err
	}
	return links, s.addClicks(ctx, links...)
}
