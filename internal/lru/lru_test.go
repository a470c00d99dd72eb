package lru

import "testing"

func TestAFullCacheEvictsOnlyTheEntryUsedLongestAgo(t *testing.T) {
	var c Cache[int, int]
	for i := range Size {
		c.Put(i, i)
	}
	c.Get(0)
	c.Put(1, -1)
	c.Put(Size, Size)
	c.Delete(3)
	for key, want := range map[int]int{0: 0, 1: -1, 4: 4, Size: Size} {
		if got, ok := c.Get(key); !ok || got != want {
			t.Errorf("Get(%d) = %d, %v; want %d", key, got, ok, want)
		}
	}
	for _, key := range []int{2, 3} {
		if _, ok := c.Get(key); ok {
			t.Errorf("%d is still there", key)
		}
	}
}
