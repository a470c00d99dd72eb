package statement

import (
	"github.com/oneq-go/queue/driver"
)

// EmptyDate is workerqueue's empty date. Strict modes refuse the zero date.
const EmptyDate = "'0001-01-01 00:00:00'"

// EncodePriority returns workerqueue's number for p: 10 for the most urgent, up to 50.
func EncodePriority(p driver.Priority) int {
	return 30 - 10*int(p)
}

// DecodePriority undoes priorityValue. Like Friendica, it takes any other number for 30.
func DecodePriority(value int) driver.Priority {
	if value%10 != 0 || value < 10 || value > 50 {
		return driver.Normal
	}
	return driver.Priority((30 - value) / 10)
}
