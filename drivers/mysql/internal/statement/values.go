package statement

import (
	"github.com/oneq-go/queue/driver"
)

// EmptyDate is the value that workerqueue uses for "no date". Strict SQL modes refuse the zero
// date.
const EmptyDate = "'0001-01-01 00:00:00'"

// EncodePriority returns the value of the priority column for p, from 10 for the most urgent
// to 50 for the least.
func EncodePriority(p driver.Priority) int {
	return 30 - 10*int(p)
}

// DecodePriority is the inverse of EncodePriority. Like Friendica, it treats any other value
// as 30, the normal priority.
func DecodePriority(value int) driver.Priority {
	if value%10 != 0 || value < 10 || value > 50 {
		return driver.Normal
	}
	return driver.Priority((30 - value) / 10)
}
