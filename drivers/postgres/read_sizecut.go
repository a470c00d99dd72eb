package postgres

import "github.com/oneq-go/queue/internal/store/sizecut"

// sizeSQL is the size of a row's message and headers as text, which is an upper bound on
// the size of its body. The stored size is not a bound, even uncompressed: jsonb stores an
// escape in one byte, and does not store a number's trailing zeros.
const sizeSQL = `coalesce(octet_length(message::text), 0) + coalesce(octet_length(headers::text), 0)`

// sizeLimitSQL is the LIMIT that cuts a Read or Peek at driver.ResultBytes: the number of
// rows that reach that size, or NULL. It needs a materialized relation "found" of up to $1
// rows with their sizes. The server produces those rows on demand, so it visits only one
// row past the cut. It skips the running total if no row is larger than ResultBytes / $1.
const sizeLimitSQL = `(
	SELECT n FROM (
		SELECT count(*) OVER so_far AS n, sum(size) OVER so_far AS total
		FROM found WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)
	) counted
	WHERE total >= {result_bytes} AND EXISTS (SELECT FROM found WHERE size > {result_bytes} / $1::int8)
	LIMIT 1)`

// reachSizeLimit reports whether a Read's claims are large enough for [sizeLimitSQL] to
// have cut the result.
func reachSizeLimit(claims []claim) bool {
	_, full := sizecut.UntilFull(claims, func(c *claim) int64 { return c.size })
	return full
}
