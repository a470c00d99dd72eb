package datastore

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"github.com/oneq-go/queue/driver"
)

// samples returns one record of each kind.
func samples() map[kind][]byte {
	frame := appendFrame(nil, 7, 1000, &driver.Outgoing{Body: []byte("body"), Headers: map[string]string{"k": "v"}, Delay: 5, Priority: driver.High})
	en, _ := checkFrame(frame)
	en.reads, en.epoch = 2, 3
	archived := stored{entry: en, frame: frame, archived: 2000}
	archive, _ := encodeRun([]stored{archived})
	steps := appendBytes(appendUints(nil, stepQueue, 9, stepAppend), frame)
	steps = appendState(appendUints(steps, stepState, 7), &en)
	steps = appendUints(appendArchived(appendUints(steps, stepArchive), &archived), stepRemove, 7, stepImported, 4)
	h := head{
		headState: headState{serial: 1, nextRecord: 8, epoch: 3}, unclean: true, live: newRecordSet([]uint64{6, 2, 4, 5}, []uint64{4}),
		queues: []queueHead{{name: "q", token: 9, created: 10, lastID: 11, purgedBefore: 12, importedAtCheckpoint: 13, topic: "t", selector: "s", clientID: "c"}},
	}
	return map[kind][]byte{
		kindSegment: frame, kindIndex: encodeIndex(4, len(frame), []entry{en}), kindArchive: archive, kindLog: encodeLog(0, steps), kindHead: h.encode(),
	}
}

// A change to these bytes needs a new formatVersion.
func TestStoredFormatIsFrozen(t *testing.T) {
	frozen := map[kind]string{
		kindArchive: "1c000000160e00000007e807050101016b0176626f6479131f2b8b0a0203d00fba2a6c5f",
		kindHead:    "1c0000006f6e65710101080301020201020201090a0b0c0d01710174017301637e467345",
		kindIndex:   "0c0000000416011916d00f06000a0203883b540b",
		kindLog:     "4100000000010902160e00000007e807050101016b0176626f6479131f2b8b03070a020305160e00000007e807050101016b0176626f6479131f2b8b0a0203d00f04070604937e2a17",
		kindSegment: "0e00000007e807050101016b0176626f6479131f2b8b",
	}
	for of, value := range samples() {
		if got := hex.EncodeToString(value); got != frozen[of] {
			t.Errorf("the %s record is now %s", of, got)
		}
	}
}

func TestEveryFlippedBitAndEveryCutIsCaught(t *testing.T) {
	for of, value := range samples() {
		for bit := range len(value) * 8 {
			flipped := slices.Clone(value)
			flipped[bit/8] ^= 1 << (bit % 8)
			if !openChunk(flipped).failed || !openChunk(value[:bit/8]).failed {
				t.Fatalf("damage at bit %d of the %s record passes", bit, of)
			}
		}
	}
}

// FuzzRecords gives each decoder the input as it is, and under a true
// checksum, which the fuzzer could never guess.
func FuzzRecords(f *testing.F) {
	for _, value := range samples() {
		f.Add(value)
		f.Add(openChunk(value).rest)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeAll(t, data)
		decodeAll(t, endChunk(append(beginChunk(nil), data...), 0))
	})
}

func decodeAll(t *testing.T, value []byte) {
	for _, en := range scanSegment(value) {
		if !intact(value, &en) {
			t.Fatalf("the scan returns %+v, which is not intact", en)
		}
		(&stored{entry: en, frame: frameAt(value, &en)}).message(0)
	}
	messages(decodeRun(value), 0)
	if p, ok := decodeIndex(value); ok {
		if again, ok := decodeIndex(encodeIndex(p.segment, p.size, p.entries)); !ok || !reflect.DeepEqual(again, p) {
			t.Fatalf("index %+v comes back as %+v", p, again)
		}
	}
	if h, _ := decodeHead(value); h != nil {
		if again, err := decodeHead(h.encode()); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("head %+v comes back as %+v, %v", h, again, err)
		}
	}
	q := (&engine{}).newQueue(queueHead{token: 9})
	log := openChunk(value)
	log.uint()
	replay(log, 1, map[uint64]*queue{q.token: q})
	q.refresh(0)
	found, err := (&change{}).peek(q, 0, len(value)+1)
	if err != nil || int64(len(messages(found, 0))) != q.length {
		t.Fatalf("after a replay Peek gives %d of %d messages and %v", len(found), q.length, err)
	}
}
