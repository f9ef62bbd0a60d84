package links

import (
	"context"

	qr "github.com/piglig/go-qr"

	"github.com/weirproject/weir/internal/admin"
)

type qrRequest struct {
	Address
	Format string `query:"format" enum:"png,svg" default:"png"`
	Size   int    `query:"size" minimum:"64" maximum:"2048" default:"512" doc:"Pixels, rounded down so that each square has the same width"`
}

type qrAnswer struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func (s *Service) qr(ctx context.Context, in *qrRequest) (*qrAnswer, error) {
	const quietZone = 4 // squares, as the standard asks
	l, err := s.find(ctx, in.Address)
	if err != nil {
		return nil, err
	}
	code, err := qr.EncodeText(s.domains.Of(l.Key).ShortURL(l.Code), qr.Medium)
	if err != nil {
		return nil, admin.Invalid("the short URL does not fit a QR code: %v", err)
	}
	scale := max(1, in.Size/(code.Size()+2*quietZone))
	if in.Format == "svg" {
		image, err := code.ToSVGBytes(qr.NewQrCodeImgConfig(scale, quietZone*scale, qr.WithOptimalSVG())) // its border is in pixels
		return &qrAnswer{"image/svg+xml", image}, err
	}
	image, err := code.ToPNGBytes(qr.NewQrCodeImgConfig(scale, quietZone))
	return &qrAnswer{"image/png", image}, err
}
