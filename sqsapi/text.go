package sqsapi

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"unicode/utf8"
)

// isText reports whether s has only the characters that XML allows, as SQS demands in both protocols.
func isText(s string) bool {
	for _, r := range s {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
			return false
		}
	}
	return utf8.ValidString(s)
}

// isShortID reports whether s can be a batch entry's ID or a permission's label.
func isShortID(s string) bool {
	return s != "" && len(s) <= 80 && !strings.ContainsFunc(s, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// checkToken validates a group ID, a deduplication ID or the like, which may be absent.
func checkToken(parameter string, token *string) error {
	if token == nil || *token != "" && len(*token) <= 128 && !strings.ContainsFunc(*token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil
	}
	return invalid(parameter, *token, parameter+" can only include alphanumeric and punctuation characters. 1 to 128 in length")
}

func md5Hex(b []byte) string {
	sum := md5.Sum(b)
	return hex.EncodeToString(sum[:])
}

func randomUUID() string {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], rand.Uint64())
	binary.BigEndian.PutUint64(b[8:], rand.Uint64())
	return uuidOf(b)
}

// uuidOf formats random-looking bytes as a UUID of version 4.
func uuidOf(b [16]byte) string {
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	text := make([]byte, 0, 37)
	for _, part := range [][]byte{b[:4], b[4:6], b[6:8], b[8:10], b[10:]} {
		text = append(hex.AppendEncode(text, part), '-')
	}
	return string(text[:36])
}
