package clicks

import "encoding/binary"

func appendNumber(dst []byte, n int64) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendText(dst []byte, text string) []byte {
	return append(appendNumber(dst, int64(len(text))), text...)
}

// decoder reads stored bytes from the front. Past their end it gives zeros.
type decoder []byte

func (d *decoder) number() int64 {
	n, size := binary.Uvarint(*d)
	if size <= 0 {
		*d = nil
		return 0
	}
	*d = (*d)[size:]
	return int64(n)
}

func (d *decoder) text() []byte {
	length := uint64(d.number())
	text := (*d)[:min(length, uint64(len(*d)))]
	*d = (*d)[len(text):]
	return text
}
