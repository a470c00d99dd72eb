package datastore

import (
	"encoding/hex"
	"reflect"
	"slices"
	"testing"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/drivers/datastore/internal/format"
)

// samples returns one record of each kind.
func samples() map[format.Kind][]byte {
	frame := format.AppendFrame(nil, 7, 1000, &driver.Outgoing{Body: []byte("body"), Headers: map[string]string{"k": "v"}, Delay: 5, Priority: driver.High})
	en, _ := format.CheckFrame(frame)
	en.Reads, en.Epoch = 2, 3
	archived := format.StoredMessage{Entry: en, Frame: frame, Archived: 2000}
	archive, _ := format.EncodeArchiveRecord([]format.StoredMessage{archived})
	steps := format.AppendBytes(format.AppendUints(nil, format.StepQueue, 9, format.StepAppend), frame)
	steps = format.AppendState(format.AppendUints(steps, format.StepState, 7), &en)
	steps = format.AppendUints(format.AppendArchived(format.AppendUints(steps, format.StepArchive), &archived), format.StepRemove, 7, format.StepImported, 4)
	h := format.Head{
		HeadState: format.HeadState{Serial: 1, NextRecord: 8, Epoch: 3}, Unclean: true, Live: format.NewRecordSet([]uint64{6, 2, 4, 5}, []uint64{4}),
		Queues: []format.QueueHead{{Name: "q", Token: 9, Created: 10, LastID: 11, PurgedBefore: 12, ImportedAtCheckpoint: 13, Topic: "t", Selector: "s", ClientID: "c"}},
	}
	return map[format.Kind][]byte{
		format.KindSegment: frame, format.KindIndex: format.EncodeIndex(4, len(frame), []format.Entry{en}), format.KindArchive: archive, format.KindLog: format.EncodeLog(0, steps), format.KindHead: h.Encode(),
	}
}

// A change to these bytes needs a new format.Version.
func TestStoredFormatIsFrozen(t *testing.T) {
	frozen := map[format.Kind]string{
		format.KindArchive: "1c000000160e00000007e807050101016b0176626f6479131f2b8b0a0203d00fba2a6c5f",
		format.KindHead:    "1c0000006f6e65710101080301020201020201090a0b0c0d01710174017301637e467345",
		format.KindIndex:   "0c0000000416011916d00f06000a0203883b540b",
		format.KindLog:     "4100000000010902160e00000007e807050101016b0176626f6479131f2b8b03070a020305160e00000007e807050101016b0176626f6479131f2b8b0a0203d00f04070604937e2a17",
		format.KindSegment: "0e00000007e807050101016b0176626f6479131f2b8b",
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
			if !format.OpenChunk(flipped).Failed || !format.OpenChunk(value[:bit/8]).Failed {
				t.Fatalf("damage at bit %d of the %s record passes", bit, of)
			}
		}
	}
}

// FuzzRecords gives each decoder the input as it is, and wrapped in a valid
// checksum, which the fuzzer could never guess.
func FuzzRecords(f *testing.F) {
	for _, value := range samples() {
		f.Add(value)
		f.Add(format.OpenChunk(value).Rest)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decodeAll(t, data)
		decodeAll(t, format.EndChunk(append(format.BeginChunk(nil), data...), 0))
	})
}

func decodeAll(t *testing.T, value []byte) {
	for _, en := range format.ScanSegment(value) {
		if !format.Intact(value, &en) {
			t.Fatalf("the scan returns %+v, which is not intact", en)
		}
		(&format.StoredMessage{Entry: en, Frame: format.FrameAt(value, &en)}).Message(0)
	}
	format.Messages(format.DecodeArchiveRecord(value), 0)
	if p, ok := format.DecodeIndex(value); ok {
		if again, ok := format.DecodeIndex(format.EncodeIndex(p.Segment, p.Size, p.Entries)); !ok || !reflect.DeepEqual(again, p) {
			t.Fatalf("index %+v comes back as %+v", p, again)
		}
	}
	if h, _ := format.DecodeHead(value); h != nil {
		if again, err := format.DecodeHead(h.Encode()); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("head %+v comes back as %+v, %v", h, again, err)
		}
	}
	q := (&engine{}).newQueue(format.QueueHead{Token: 9})
	log := format.OpenChunk(value)
	log.Uint()
	replay(log, 1, map[uint64]*queue{q.Token: q})
	q.refresh(0)
	found, err := (&change{}).peek(q, 0, len(value)+1)
	if err != nil || int64(len(format.Messages(found, 0))) != q.length {
		t.Fatalf("after a replay Peek gives %d of %d messages and %v", len(found), q.length, err)
	}
}
