package queue

import (
	"errors"
	"math"
	"testing"
)

// Receipts outlive the process that printed them, so their text is a stored format.
const sampleReceipt = "r1aerukz4jvpg66vady5lyb5y"

func TestTheTextOfAReceiptIsStable(t *testing.T) {
	want := Receipt{id: 42, count: 3, token: 0x0123456789abcdef}
	if got, err := ParseReceipt(sampleReceipt); got != want || err != nil {
		t.Errorf("got %#v and %v, want %s", got, err, want)
	}
}

func TestAnyChangeToAReceiptIsNoticed(t *testing.T) {
	for i := range len(sampleReceipt) {
		garbled := []string{sampleReceipt[:i], sampleReceipt + "a", sampleReceipt[:i] + "\n" + sampleReceipt[i:]}
		for _, c := range "a7A -" {
			if byte(c) != sampleReceipt[i] {
				garbled = append(garbled, sampleReceipt[:i]+string(c)+sampleReceipt[i+1:])
			}
		}
		for _, text := range garbled {
			if _, err := ParseReceipt(text); !errors.Is(err, ErrInvalid) {
				t.Errorf("%q: got %v, want ErrInvalid", text, err)
			}
		}
	}
}

func FuzzReceipt(f *testing.F) {
	f.Add(sampleReceipt, int64(math.MaxInt64), int32(math.MaxInt32), uint64(math.MaxUint64))
	f.Add("", int64(math.MinInt64), int32(1), uint64(0))
	f.Fuzz(func(t *testing.T, text string, id int64, count int32, token uint64) {
		if r, err := ParseReceipt(text); err == nil && r.String() != text {
			t.Errorf("%q parses, but prints as %q", text, r)
		}
		want := Receipt{id: id, count: max(1, int(count)), token: token}
		var got Receipt
		if err := got.UnmarshalText([]byte(want.String())); err != nil || got != want {
			t.Errorf("%#v came back as %#v, %v", want, got, err)
		}
	})
}
