package api

import (
	"github.com/go-json-experiment/json"

	"github.com/weirproject/weir/internal/push/hub"
	"github.com/weirproject/weir/internal/push/wire"
)

// ReadRecord appends to batch the messages of a record from a queue: the body of
// a publish, or of a broadcast to at most maxChannels. On an error it appends none.
func ReadRecord(batch []hub.Publish, record []byte, maxChannels int) ([]hub.Publish, error) {
	var m struct {
		broadcast
		Channel string `json:"channel"`
	}
	switch err := json.Unmarshal(record, &m, reading); {
	case err != nil:
		return batch, wire.ErrBadRequest.Because("the record is not the JSON of a publish: %v", err)
	case (m.Channel == "") == (len(m.Channels) == 0):
		return batch, wire.ErrBadRequest.Because("either channel or channels is needed")
	case len(m.Channels) > maxChannels:
		return batch, wire.ErrLimitExceeded.Because("a record may name %d channels", maxChannels)
	case m.count()*m.size() > maxPublishedBytes:
		return batch, wire.ErrLimitExceeded.Because("a record may publish %d bytes, counted for each channel", maxPublishedBytes)
	case m.Channel != "":
		return m.addTo(batch, m.Channel)
	}
	return m.add(batch)
}
