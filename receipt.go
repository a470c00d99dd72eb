package queue

import (
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/fnv"
	"math"
	"slices"
	"strings"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/engine"
)

// Receipt stands for one delivery of a message. It is opaque and comparable.
// Its text form can go to another process and come back through [ParseReceipt].
type Receipt struct {
	id    int64
	count int
	// token is the driver's, mixed with the queue's salt so that it means
	// nothing on another queue.
	token uint64
}

// The text form is receiptPrefix, which is its version, then in base32 the
// token, the ID and count as varints, and a CRC-32 of those. It is safe in
// URLs, file names and command lines.
const (
	receiptPrefix = "r1"
	maxReceiptLen = 64
)

var receiptEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// String returns the text form, which is empty for the zero Receipt.
func (r Receipt) String() string {
	if r == (Receipt{}) {
		return ""
	}
	b := binary.BigEndian.AppendUint64(nil, r.token)
	b = binary.AppendVarint(b, r.id)
	b = binary.AppendUvarint(b, uint64(r.count))
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(b))
	return receiptPrefix + receiptEncoding.EncodeToString(b)
}

// ParseReceipt reads the text form of a receipt. Text that was changed or cut
// short is an [ErrInvalid].
func ParseReceipt(text string) (Receipt, error) {
	// Encoding the result and comparing it with the text checks the prefix, the checksum and the spelling.
	if r := decodeReceipt(text); r.count > 0 && r.String() == text {
		return r, nil
	}
	return Receipt{}, fmt.Errorf("%w: %.64q is not a receipt: it is garbled or cut short", ErrInvalid, text)
}

func decodeReceipt(text string) Receipt {
	if len(text) > maxReceiptLen {
		return Receipt{}
	}
	b, err := receiptEncoding.DecodeString(strings.TrimPrefix(text, receiptPrefix))
	if err != nil || len(b) < 8 {
		return Receipt{}
	}
	id, n := binary.Varint(b[8:])
	if n <= 0 {
		return Receipt{}
	}
	count, _ := binary.Uvarint(b[8+n:])
	if count > math.MaxInt32 {
		return Receipt{}
	}
	return Receipt{id: id, count: int(count), token: binary.BigEndian.Uint64(b)}
}

// MarshalText returns the text form.
func (r Receipt) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is [ParseReceipt], except that empty text gives the zero Receipt.
func (r *Receipt) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*r = Receipt{}
		return nil
	}
	*r, err = ParseReceipt(string(text))
	return err
}

func saltOf(name string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(name))
	return h.Sum64()
}

func (q *Queue) receiptOf(l driver.Lease) Receipt {
	return Receipt{id: l.ID, count: l.ReadCount, token: l.Token ^ q.salt}
}

func (q *Queue) leaseOf(r Receipt) driver.Lease {
	return driver.Lease{ID: r.id, ReadCount: r.count, Token: r.token ^ q.salt}
}

func checkReceipts(receipts []Receipt) error {
	if err := engine.CheckCount("the number of receipts", len(receipts)); err != nil {
		return err
	}
	if i := slices.Index(receipts, Receipt{}); i >= 0 {
		return fmt.Errorf("%w: the receipt at index %d is empty: only Read gives receipts", ErrInvalid, i)
	}
	return nil
}

func staleAmong(receipts []Receipt, held []bool) (stale []Receipt) {
	for i, ok := range held {
		if !ok {
			stale = append(stale, receipts[i])
		}
	}
	return stale
}
