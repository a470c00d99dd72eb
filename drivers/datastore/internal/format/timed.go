package format

// Timed is something that lasts until a set time, whatever becomes of its message. Only a
// Purge or Drop ends it sooner. It is a key with a window, or the hold that a deleted head
// has on its group.
type Timed struct {
	// Name is the name of the key or of the group.
	Name string
	// ID is the message's. It is zero for a key that has no holder.
	ID, Until int64
	Hold      bool
}

// Size returns about how many bytes t takes in a record.
func (t *Timed) Size() int { return 20 + len(t.Name) }

// AppendTimed appends t, for [StepTimed] or a timed record.
func AppendTimed(b []byte, t *Timed) []byte {
	var hold uint64
	if t.Hold {
		hold = 1
	}
	return AppendBytes(AppendUints(b, hold, uint64(t.ID), uint64(t.Until)), t.Name)
}

// Timed reads what [AppendTimed] wrote.
func (d *Decoder) Timed() Timed {
	t := Timed{Hold: d.Uint() != 0, ID: int64(d.Uint()), Until: int64(d.Uint()), Name: d.Text()}
	d.Require(t.Name != "")
	return t
}

// EncodeTimed encodes a timed record. The list must be in the order of Until.
func EncodeTimed(list []Timed) []byte {
	b := AppendUints(BeginChunk(nil), uint64(len(list)))
	for i := range list {
		b = AppendTimed(b, &list[i])
	}
	return EndChunk(b, 0)
}

// DecodeTimed returns false if the record is corrupt or empty.
func DecodeTimed(value []byte) ([]Timed, bool) {
	d := OpenChunk(value)
	list := make([]Timed, d.Count())
	for i := range list {
		list[i] = d.Timed()
	}
	return list, !d.Failed && len(list) > 0
}
