package mysqlcheck

import (
	"strings"
	"testing"
)

func TestServerWithoutSkipLockedIsNamed(t *testing.T) {
	for version, ok := range map[string]bool{
		"5.7.44-log": false, "8.0.0-dmr": false, "10.5.23-MariaDB-0+deb11u1": false, "5.5.5-10.3.39-MariaDB": false, "unknown": false,
		"8.0.1": true, "8.4.3": true, "9.1.0": true, "10.6.0-MariaDB": true, "5.5.5-10.11.6-MariaDB": true, "11.4.2-MariaDB-ubu2404": true,
	} {
		err := checkSkipLocked(version)
		named := err != nil && strings.Contains(err.Error(), strings.TrimPrefix(version, "5.5.5-")) && strings.Contains(err.Error(), "SKIP LOCKED")
		if (err == nil) != ok || !ok && !named {
			t.Errorf("%s gave %v", version, err)
		}
	}
}
