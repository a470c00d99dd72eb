package mysqldb

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/oneq-go/queue/driver"
	"github.com/oneq-go/queue/internal/store/mysqlerr"
)

func TestParseTakesEverySpelling(t *testing.T) {
	for source, want := range map[string]string{
		"mysql://u:p@h/d":                          "u p tcp h:3306 d 16",
		"MariaDB://u@h:1/d?pool_size=3":            "u  tcp h:1 d 3",
		"jeus+mysql://u:p%40%2F%3F@[::1]/d":        "u p@/? tcp [::1]:3306 d 16",
		"mysql://u:p@ss@[::1]:7/a%20b":             "u p@ss tcp [::1]:7 a b 16",
		"mysql://u@/d?socket=/run/mysqld/s":        "u  unix /run/mysqld/s d 16",
		"mysql://u:p@h/d?loc=Asia/Tokyo&tls=false": "u p tcp h:3306 d 16",
		"u:p?#%/@@tcp(h:1)/d?pool_size=2":          "u p?#%/@ tcp h:1 d 2",
		"u:p@unix(/run/s)/d":                       "u p unix /run/s d 16",
		"mysql://u:p%@tcp(h)/d?parseTime=true":     "u p% tcp h:3306 d 16",
		"mysql://tcp(h:1)/d?loc=Asia/Tokyo":        "  tcp h:1 d 16",
	} {
		c, err := Parse(source, nil)
		if err != nil {
			t.Errorf("%s: %v", source, err)
		} else if got := fmt.Sprintf("%s %s %s %s %s %d", c.User, c.Passwd, c.Net, c.Addr, c.DBName, c.PoolSize); got != want {
			t.Errorf("%s gave %q, want %q", source, got, want)
		}
	}
}

func TestParseRefusesWithoutShowingThePassword(t *testing.T) {
	for _, source := range []string{
		"", "mysql:", "mysql://u:secret@h", "mysql://u:secret@h:port/d", "mysql://u:secret%zz@h/d",
		"mysql://u:secret/x@h/d", "mysql://u:1/secret@h/d", "mysql://u:1#secret@h/d", "mysql://u:1?secret@h/d",
		"mysql://u:1?secret=&x@h/d", "mysql://u:1/x?secret&x=@h/d", "mysql://u:x@y?secret&x=@h/d", "mysql://u:secret/d", "mysql://u:secret127.0.0.1:1/d",
		"u:secret@tcp(h/d", "u:secret/d", "u:secret@tcp(h)", "u:x?secret@tcp(h)", "u:secret@nowhere/d",
		"mysql://h/d?password=secret", "mysql://h/d?parseTime=secret", "mysql://h/d?parseTme=true", "mysql://h/d?strict=true",
		"mysql://h/d?a;b=1", "mysql://h/d?tls", "mysql://h/d?pool_size=-1", "mysql://h/d?charset=gbk&interpolateParams=true",
	} {
		if _, err := Parse(source, nil); !errors.Is(err, driver.ErrInvalid) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", source, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("mysql://u:p@h:1/d?tls=true")
	f.Add("u:p@tcp(h)/d?strict=1")
	f.Add("u:p@tcp(h)/d%3Fstrict=1")
	f.Fuzz(func(t *testing.T, source string) {
		if c, err := Parse(source, nil); err == nil && c.DBName == "" || err != nil && !errors.Is(err, driver.ErrInvalid) {
			t.Errorf("%q gave %v", source, err)
		}
	})
}

func TestOnlySomeErrorsProveThatNothingWasDone(t *testing.T) {
	const errShutdown, errInterrupted = 1053, 1317
	for err, want := range map[error]bool{
		&mysql.MySQLError{Number: uint16(mysqlerr.Deadlock)}: true, &mysql.MySQLError{Number: uint16(mysqlerr.ReadOnlyServer)}: true, mysql.ErrPktTooLarge: true,
		&mysql.MySQLError{Number: errShutdown}: false, &mysql.MySQLError{Number: errInterrupted}: false, mysql.ErrInvalidConn: false,
	} {
		if got := refused(fmt.Errorf("send: %w", err)); got != want {
			t.Errorf("refused(%v) is %v", err, got)
		}
	}
}
