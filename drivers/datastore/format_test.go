package datastore

import (
	"encoding/hex"
	"maps"
	"reflect"
	"slices"
	"testing"
	"unique"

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
	all := map[format.Kind][]byte{
		format.KindSegment: frame, format.KindIndex: format.EncodeIndex(format.Index{Segment: 4, Size: len(frame), Entries: []format.Entry{en}}), format.KindArchive: archive, format.KindLog: format.EncodeLog(0, steps), format.KindHead: h.Encode(),
	}
	maps.Copy(all, extendedSamples(archived, h))
	return all
}

// extendedSamples returns the records that hold named records, notes, keys and groups.
func extendedSamples(s format.StoredMessage, h format.Head) map[format.Kind][]byte {
	s.Extra = &format.Extra{Membership: format.Membership{Group: "g", Key: "k", Blocked: true, Replace: true}, Note: unique.Make("n"), NoteReads: 2}
	archive, _ := format.EncodeArchiveRecord([]format.StoredMessage{s})
	index := format.Index{Segment: 4, Size: len(s.Frame), Entries: []format.Entry{s.Entry, {ID: 8}, {ID: 9}}, Extras: map[int64]*format.Extra{7: s.Extra, 9: s.Extra}}
	named, timed := &driver.Record{Name: "r", Value: []byte("v"), Version: 5}, []format.Timed{{Name: "w", ID: 7, Until: 20}, {Name: "g", ID: 6, Until: 30, Hold: true}}
	steps := format.AppendBytes(format.AppendUints(nil, format.StepQueue, 9, format.StepAppend), s.Frame)
	steps = format.AppendMembership(format.AppendUints(steps, format.StepMembership, 7), s.Extra.Membership)
	steps = format.AppendNamed(append(format.AppendTimed(append(steps, format.StepTimed), &timed[1]), format.StepNamed), named)
	steps = format.AppendNoteSteps(steps, format.LoggedNote{Token: 9, ID: 7, Extra: s.Extra})
	h.Extended = true
	return map[format.Kind][]byte{
		format.KindNamed: format.EncodeNamed(named), format.KindTimed: format.EncodeTimed(timed),
		"extended archive": archive, "extended index": format.EncodeIndex(index), "extended log": format.EncodeLog(0, steps), "extended head": h.Encode(),
	}
}

// A change to these bytes needs a new version of the format.
func TestStoredFormatIsFrozen(t *testing.T) {
	frozen := map[format.Kind]string{
		format.KindArchive: "1c000000160e00000007e807050101016b0176626f6479131f2b8b0a0203d00fba2a6c5f",
		format.KindHead:    "1c0000006f6e65710101080301020201020201090a0b0c0d01710174017301637e467345",
		format.KindIndex:   "0c0000000416011916d00f06000a0203883b540b",
		format.KindLog:     "4100000000010902160e00000007e807050101016b0176626f6479131f2b8b03070a020305160e00000007e807050101016b0176626f6479131f2b8b0a0203d00f04070604937e2a17",
		format.KindSegment: "0e00000007e807050101016b0176626f6479131f2b8b",
		format.KindNamed:   "050000000501720176a47872c9",
		format.KindTimed:   "0b00000002000714017701061e0167fd76d4e6",
		"extended archive": "1f000000160e00000007e807050101016b0176626f6479131f2b8b0a0203d00f02016e8c2efc17",
		"extended head":    "1c0000006f6e65710201080301020201020201090a0b0c0d01710174017301631d774f8e",
		"extended index":   "2a0000000416031916d00f06000a02030800cf0f00eaffffff0f0000001f000167016b00016e02001f01016b02023631df07",
		"extended log":     "4500000000010902160e00000007e807050101016b0176626f6479131f2b8b07070f000167016b0801061e0167090501720176010002120a0000000700000200090002016ea48effb2f652640d",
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
		if again, ok := format.DecodeIndex(format.EncodeIndex(p)); !ok || !reflect.DeepEqual(again, p) {
			t.Fatalf("index %+v comes back as %+v", p, again)
		}
	}
	if h, _ := format.DecodeHead(value); h != nil {
		if again, err := format.DecodeHead(h.Encode()); err != nil || !reflect.DeepEqual(again, h) {
			t.Fatalf("head %+v comes back as %+v, %v", h, again, err)
		}
	}
	if list, ok := format.DecodeTimed(value); ok {
		if again, ok := format.DecodeTimed(format.EncodeTimed(list)); !ok || !slices.Equal(again, list) {
			t.Fatalf("timed record %+v comes back as %+v", list, again)
		}
	}
	if r, ok := format.DecodeNamed(value); ok {
		if again, ok := format.DecodeNamed(format.EncodeNamed(&r)); !ok || !reflect.DeepEqual(again, r) {
			t.Fatalf("named record %+v comes back as %+v", r, again)
		}
	}
	q := (&engine{}).newQueue(format.QueueHead{Token: 9})
	log := format.OpenChunk(value)
	log.Uint()
	replay(log, 1, map[uint64]*queue{q.Token: q}, 0)
	q.scheduleRepair()
	q.refresh(0)
	found, err := (&change{}).peek(q, 0, len(value)+1)
	if err != nil || int64(len(format.Messages(found, 0))) != q.length {
		t.Fatalf("after a replay Peek gives %d of %d messages and %v", len(found), q.length, err)
	}
}
