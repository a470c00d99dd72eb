// Package all registers the URL scheme of every built-in driver. Import it for
// its effect, or import single drivers to link only their stores.
package all

import (
	_ "github.com/oneq-go/queue/drivers/memory" // memory:
)
