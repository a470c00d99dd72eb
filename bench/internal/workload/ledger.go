package workload

import (
	"bytes"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"sync"
	"sync/atomic"
)

// Body describes the messages of a run: JSON objects of several keys, in the
// compact spelling that an encoder gives them.
type Body struct {
	// Size is from 256 bytes to 1 MiB.
	Size int
	// Array wraps the object in an array, as Friendica's table requires.
	Array bool
}

const (
	// A serial number follows the only # in a body, so it can be found even
	// after a store has respelled the JSON.
	bodyStart    = `{"kind":"welcome_email","order":"#`
	serialDigits = 12
	bodyMiddle   = `","user_id":48213,"retry":true,"tags":["signup","eu"],"note":"`
	bodyEnd      = `"}`

	noiseWindows = 4 << 20
)

// noise pads the bodies. Each takes a different stretch of it, so that a store
// gains no more from compression than it would on real messages.
var noise = sync.OnceValue(func() []byte {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -"
	r := rand.New(rand.NewPCG(1, 1))
	text := make([]byte, noiseWindows+1<<20)
	for i := range text {
		text[i] = letters[r.IntN(len(letters))]
	}
	return text
})

// Make fills bodies with new messages, numbered from first, in one allocation.
func (b Body) Make(bodies [][]byte, first int64) {
	slab := make([]byte, len(bodies)*b.Size)
	for i := range bodies {
		body := slab[i*b.Size : (i+1)*b.Size : (i+1)*b.Size]
		bodies[i] = body
		if b.Array {
			body[0], body[b.Size-1] = '[', ']'
			body = body[1 : b.Size-1]
		}
		serial := first + int64(i)
		n := copy(body, bodyStart) + serialDigits
		for digit, rest := 1, serial; digit <= serialDigits; digit, rest = digit+1, rest/10 {
			body[n-digit] = '0' + byte(rest%10)
		}
		n += copy(body[n:], bodyMiddle)
		copy(body[n:], noise()[serial*int64(b.Size+1)%noiseWindows:])
		copy(body[len(body)-len(bodyEnd):], bodyEnd)
	}
}

// Ledger issues messages and checks that each comes back once. It keeps a sum
// of their hashes and no list, so it adds nothing to the heap under test.
type Ledger struct {
	Body Body

	issued, arrived atomic.Int64
	balance         atomic.Uint64
}

var seed = maphash.MakeSeed()

func serialText(body []byte) []byte {
	rest := body[bytes.IndexByte(body, '#')+1:]
	return rest[:min(serialDigits, len(rest))]
}

func fingerprint(body []byte) uint64 { return maphash.Bytes(seed, serialText(body)) }

// serialOf returns a body's serial number. For a damaged body it is meaningless, and the
// ledger's check fails.
func serialOf(body []byte) (serial int64) {
	for _, digit := range serialText(body) {
		serial = 10*serial + int64(digit-'0')
	}
	return serial
}

// Issue fills bodies with messages that must arrive.
func (l *Ledger) Issue(bodies [][]byte) {
	n := int64(len(bodies))
	l.Body.Make(bodies, l.issued.Add(n)-n+1)
	var sum uint64
	for _, body := range bodies {
		sum += fingerprint(body)
	}
	l.balance.Add(sum)
}

// Arrive records that a message came back.
func (l *Ledger) Arrive(body []byte) {
	l.balance.Add(-fingerprint(body))
	l.arrived.Add(1)
}

// Outstanding counts the messages that have yet to arrive.
func (l *Ledger) Outstanding() int { return int(l.issued.Load() - l.arrived.Load()) }

// Check fails unless exactly the issued messages arrived.
func (l *Ledger) Check() error {
	if l.Outstanding() != 0 {
		return fmt.Errorf("%d messages were sent and %d arrived", l.issued.Load(), l.arrived.Load())
	}
	if l.balance.Load() != 0 {
		return fmt.Errorf("%d messages arrived, but some twice or in place of others", l.arrived.Load())
	}
	return nil
}
