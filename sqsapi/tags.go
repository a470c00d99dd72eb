package sqsapi

import (
	"context"
	"encoding/xml"
	"strings"
	"unicode/utf8"
)

const maxTags, maxTagKey, maxTagValue = 50, 128, 256

// tagMap is an object in JSON. In XML each entry is an element with a Key and a Value.
type tagMap map[string]string

func (m tagMap) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	return encodeEntries(e, start, m, func(key, value string) result { return struct{ Key, Value string }{key, value} })
}

func checkTags(tags map[string]string) error {
	for key, value := range tags {
		switch {
		case key == "" || utf8.RuneCountInString(key) > maxTagKey || !isText(key) || strings.HasPrefix(key, "aws:"):
			return invalid("Tags", key, "A tag's key must be 1 to 128 characters of text, and not start with aws:")
		case utf8.RuneCountInString(value) > maxTagValue || !isText(value):
			return invalid("Tags", value, "A tag's value must be up to 256 characters of text")
		}
	}
	return nil
}

func tagsIn(metadata map[string]string) tagMap {
	tags := tagMap{}
	for key, value := range metadata {
		if key, ok := strings.CutPrefix(key, tagPrefix); ok {
			tags[key] = value
		}
	}
	return tags
}

func addTags(metadata, tags map[string]string) error {
	for key, value := range tags {
		metadata[tagPrefix+key] = value
	}
	if len(tagsIn(metadata)) > maxTags {
		return invalidValue.with("Too many tags: a queue can have %d.", maxTags)
	}
	return nil
}

func (h *Handler) tagQueue(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(req.Tags) == 0 {
		return nil, missing("Tags")
	}
	if err := checkTags(req.Tags); err != nil {
		return nil, err
	}
	return nil, q.EditMetadata(ctx, func(metadata map[string]string) error { return addTags(metadata, req.Tags) })
}

func (h *Handler) untagQueue(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(req.TagKeys) == 0 {
		return nil, missing("TagKeys")
	}
	return nil, q.EditMetadata(ctx, func(metadata map[string]string) error {
		for _, key := range req.TagKeys {
			delete(metadata, tagPrefix+key)
		}
		return nil
	})
}

func (h *Handler) listQueueTags(ctx context.Context, req *request) (result, error) {
	q, err := h.currentQueue(ctx, req)
	if err != nil {
		return nil, err
	}
	return struct {
		Tags tagMap `json:",omitempty" xml:"Tag,omitempty"`
	}{tagsIn(q.metadata)}, nil
}
