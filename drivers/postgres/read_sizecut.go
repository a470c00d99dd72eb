package postgres

import "github.com/oneq-go/queue/internal/store/sizecut"

// sizeSQL is the bytes that a row's message and headers come back as, and so the
// most that its body can have. The stored size is no bound, even uncompressed:
// jsonb keeps an escape in one byte, and a number's trailing zeros in none.
const sizeSQL = `coalesce(octet_length(message::text), 0) + coalesce(octet_length(headers::text), 0)`

// sizeLimitSQL is the LIMIT that ends a Read or Peek at driver.ResultBytes: the number
// of rows that reach it, or NULL. It follows a materialized relation found, of up
// to $1 rows with their sizes. The server makes those rows only as they are asked
// for, so it looks at one past the cut and no more. It saves itself the running
// total where no row is over its share.
const sizeLimitSQL = `(
	SELECT n FROM (
		SELECT count(*) OVER so_far AS n, sum(size) OVER so_far AS total
		FROM found WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
	) counted
	WHERE total >= {result_bytes} AND EXISTS (SELECT FROM found WHERE size > {result_bytes} / $1::int8)
	LIMIT 1)`

// reachSizeLimit reports whether a Read's claims are enough for [sizeLimitSQL] to end it.
func reachSizeLimit(claims []claim) bool {
	_, full := sizecut.UntilFull(claims, func(c *claim) int64 { return c.size })
	return full
}
