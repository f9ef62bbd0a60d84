package links

import (
	"bytes"
	"context"
	"image"
	"image/color"
	"image/png"
	"slices"

	qr "github.com/piglig/go-qr"

	"github.com/weirproject/weir/internal/admin"
)

const quietZone = 4 // squares, as the standard asks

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
		drawing, err := code.ToSVGBytes(qr.NewQrCodeImgConfig(scale, quietZone*scale, qr.WithOptimalSVG())) // its border is in pixels
		return &qrAnswer{"image/svg+xml", drawing}, err
	}
	var file bytes.Buffer
	err = png.Encode(&file, drawQR(code, scale))
	return &qrAnswer{"image/png", file.Bytes()}, err
}

// drawQR uses one bit a pixel. The library's full colour takes ten times as long to encode.
func drawQR(code *qr.QrCode, scale int) image.Image {
	side := (code.Size() + 2*quietZone) * scale
	picture := image.NewPaletted(image.Rect(0, 0, side, side), color.Palette{color.White, color.Black})
	for y := range code.Size() {
		rows := picture.Pix[(quietZone+y)*scale*side:][:scale*side]
		for x := range code.Size() * scale {
			if code.Module(x/scale, y) {
				rows[quietZone*scale+x] = 1
			}
		}
		for row := range slices.Chunk(rows[side:], side) {
			copy(row, rows)
		}
	}
	return picture
}
