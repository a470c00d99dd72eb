package format

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	ds "github.com/ipfs/go-datastore"
)

// Kind is the first part of a record's key, after the prefix.
type Kind string

// The kinds of record, which the package comment describes. KindCorrupt holds
// copies of corrupt records.
const (
	KindHead    Kind = "head"
	KindLog     Kind = "log"
	KindPart    Kind = "part"
	KindSegment Kind = "segment"
	KindIndex   Kind = "index"
	KindArchive Kind = "archive"
	KindNamed   Kind = "named"
	KindTimed   Kind = "timed"
	KindCorrupt Kind = "corrupt"
)

// keyFields counts the numbers in each kind of key.
var keyFields = map[Kind]int{KindHead: 1, KindLog: 1, KindPart: 1, KindSegment: 2, KindIndex: 2, KindArchive: 7, KindNamed: 2, KindTimed: 2}

// Record identifies a stored value. Except for the head, each record is written once,
// under a number that is never reused.
type Record struct {
	Number uint64
	Key    ds.Key
}

// Keyspace builds and parses the keys under one prefix.
type Keyspace struct {
	Root ds.Key
	// dir is Root with one trailing slash.
	dir string
}

// NewKeyspace returns the keyspace under prefix, or under /oneq if prefix is empty.
func NewKeyspace(prefix string) Keyspace {
	root := ds.NewKey(cmp.Or(prefix, "oneq"))
	return Keyspace{Root: root, dir: strings.TrimSuffix(root.String(), "/") + "/"}
}

// Record returns the record of this kind and number. fields are further numbers for its key.
func (k Keyspace) Record(of Kind, number uint64, fields ...uint64) Record {
	key := fmt.Appendf(nil, "%s%s/%016x", k.dir, of, number)
	for _, f := range fields {
		key = strconv.AppendUint(append(key, '-'), f, 16)
	}
	return Record{Number: number, Key: ds.RawKey(string(key))}
}

// Parse is the inverse of [Keyspace.Record]. The first field is the record number. The
// fields are nil for a key of any other form.
func (k Keyspace) Parse(key string) (Kind, []uint64) {
	of, name, _ := strings.Cut(strings.TrimPrefix(key, k.dir), "/")
	var fields []uint64
	for text := range strings.SplitSeq(name, "-") {
		f, err := strconv.ParseUint(text, 16, 64)
		if err != nil {
			return Kind(of), nil
		}
		fields = append(fields, f)
	}
	if len(fields) != keyFields[Kind(of)] {
		return Kind(of), nil
	}
	return Kind(of), fields
}

// Corrupt returns the key under which a damaged record's bytes are kept.
func (k Keyspace) Corrupt(key ds.Key) ds.Key {
	return ds.RawKey(k.dir + string(KindCorrupt) + "/" + strings.TrimPrefix(key.String(), k.dir))
}
