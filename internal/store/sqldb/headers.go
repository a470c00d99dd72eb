package sqldb

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// headersVersion is the first byte of encoded headers. The keys and values follow, each
// terminated by a NUL, which they cannot contain.
const headersVersion = 1

// EncodeHeaders returns the stored form of headers, or nil if there are no headers.
func EncodeHeaders(headers map[string]string) []byte {
	if len(headers) == 0 {
		return nil
	}
	size := 1
	for key, value := range headers {
		size += len(key) + len(value) + 2
	}
	blob := append(make([]byte, 0, size), headersVersion)
	for _, key := range slices.Sorted(maps.Keys(headers)) {
		blob = append(append(blob, key...), 0)
		blob = append(append(blob, headers[key]...), 0)
	}
	return blob
}

// DecodeHeaders undoes EncodeHeaders. The result shares no memory with blob.
func DecodeHeaders(blob []byte) (map[string]string, error) {
	if len(blob) == 0 {
		return nil, nil
	}
	if blob[0] != headersVersion {
		return nil, fmt.Errorf("stored headers have format %d, and this release reads format %d", blob[0], headersVersion)
	}
	headers := map[string]string{}
	for rest := string(blob[1:]); rest != ""; {
		key, tail, _ := strings.Cut(rest, "\x00")
		value, tail, complete := strings.Cut(tail, "\x00")
		if !complete {
			return nil, errors.New("stored headers are cut short")
		}
		headers[key], rest = value, tail
	}
	return headers, nil
}
