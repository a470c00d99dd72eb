package mysql

import (
	"github.com/oneq-go/queue/driver"
)

// never is workerqueue's empty date. Strict modes refuse the zero date.
const never = "'0001-01-01 00:00:00'"

// priorityValue returns workerqueue's number for p: 10 for the most urgent, up to 50.
func priorityValue(p driver.Priority) int {
	return 30 - 10*int(p)
}

// priorityOf undoes priorityValue. Like Friendica, it takes any other number for 30.
func priorityOf(value int) driver.Priority {
	if value%10 != 0 || value < 10 || value > 50 {
		return driver.Normal
	}
	return driver.Priority((30 - value) / 10)
}
