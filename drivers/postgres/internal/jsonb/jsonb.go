// Package jsonb converts messages to and from pgmq's two jsonb columns, message and
// headers.
//
// PostgreSQL does not keep the text of a jsonb value: it changes the spacing, the
// escapes, the key order and the notation of numbers. oneq must return each body
// byte for byte, and pgmq's clients must still find JSON bodies as JSON. So this
// package predicts the server's text, and stores the difference from the original
// body as a patch in a header. A body that is not JSON is stored as a JSON string.
// docs/reference/stored-formats.md specifies the format.
//
// The canonical text of a value is the text that the server returns for it, without
// the space after each comma and colon.
package jsonb
