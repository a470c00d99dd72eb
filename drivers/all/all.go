// Package all registers the URL scheme of every built-in driver. Import it for
// its effect, or import single drivers to link only their stores.
package all

import (
	_ "github.com/oneq-go/queue/drivers/datastore/badger" // badger:
	_ "github.com/oneq-go/queue/drivers/jeus/mysql"       // jeus+mysql://
	_ "github.com/oneq-go/queue/drivers/jeus/postgres"    // jeus+postgres://
	_ "github.com/oneq-go/queue/drivers/jeus/sqlite"      // sqlite:
	_ "github.com/oneq-go/queue/drivers/memory"           // memory:
	_ "github.com/oneq-go/queue/drivers/mongodb"          // mongodb://
	_ "github.com/oneq-go/queue/drivers/mysql"            // mysql://
	_ "github.com/oneq-go/queue/drivers/postgres"         // postgres://
)
