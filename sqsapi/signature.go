package sqsapi

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	signingAlgorithm = "AWS4-HMAC-SHA256"
	signingTime      = "20060102T150405Z"
	// clockSkew is how far a client's clock may be from the server's.
	clockSkew = 15 * time.Minute
	// longestPresigned is the longest life of a presigned URL, in seconds.
	longestPresigned = 7 * 24 * 60 * 60
)

// signature is a request's claim, by AWS Signature Version 4, to know a secret key.
type signature struct {
	keyID, date, region string
	timestamp           string
	headers             []string
	hex                 string
}

// parseSignature reads the Authorization header or the parameters of a presigned URL, and
// checks all of it that needs neither the secret nor the body.
func parseSignature(r *http.Request, now time.Time) (*signature, error) {
	fields, err := signatureFields(r)
	if err != nil {
		return nil, err
	}
	scope := strings.Split(fields["Credential"], "/")
	if fields["Algorithm"] != signingAlgorithm || len(scope) != 5 || scope[4] != "aws4_request" || fields["Signature"] == "" {
		return nil, incompleteSignature.with("The signature needs the algorithm %s, Credential, SignedHeaders and Signature.", signingAlgorithm)
	}
	s := &signature{
		keyID: scope[0], date: scope[1], region: scope[2],
		timestamp: fields["Date"], headers: strings.Split(fields["SignedHeaders"], ";"), hex: fields["Signature"],
	}
	signedAt, timeErr := time.Parse(signingTime, s.timestamp)
	life, lifeErr := strconv.Atoi(cmp.Or(fields["Expires"], "0"))
	switch {
	case timeErr != nil:
		return nil, incompleteSignature.with("X-Amz-Date must be a time such as 20240131T235959Z.")
	case lifeErr != nil || life < 0 || life > longestPresigned:
		return nil, incompleteSignature.with("X-Amz-Expires must be from 0 to %d seconds.", longestPresigned)
	case !slices.IsSorted(s.headers) || len(slices.Compact(slices.Clone(s.headers))) < len(s.headers):
		return nil, incompleteSignature.with("SignedHeaders must be sorted, and name no header twice.")
	case !slices.Contains(s.headers, "host"), r.Header.Get(targetHeader) != "" && !slices.Contains(s.headers, "x-amz-target"):
		// An unsigned target would let a captured request be repeated as another action.
		return nil, incompleteSignature.with("Host, and X-Amz-Target if it is sent, must be among the SignedHeaders.")
	case scope[3] != "sqs" || s.date != signedAt.Format("20060102"):
		return nil, signatureMismatch.with("Credential should be scoped to the service sqs and the date of X-Amz-Date.")
	case signedAt.After(now.Add(clockSkew)) || now.After(signedAt.Add(cmp.Or(time.Duration(life)*time.Second, clockSkew))):
		return nil, requestExpired.with("The signature is of %s, and the server's time is %s.", s.timestamp, now.UTC().Format(signingTime))
	}
	return s, nil
}

// signatureFields returns the parts of a signature by the names that a presigned URL gives them, without "X-Amz-".
func signatureFields(r *http.Request) (map[string]string, error) {
	fields := map[string]string{}
	if header := r.Header.Get("Authorization"); header != "" {
		algorithm, parts, _ := strings.Cut(header, " ")
		for part := range strings.SplitSeq(parts, ",") {
			name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
			fields[name] = value
		}
		fields["Algorithm"], fields["Date"] = algorithm, r.Header.Get("X-Amz-Date")
		// The signature does not cover this header, so the header may not lengthen its life.
		delete(fields, "Expires")
		return fields, nil
	}
	for key, values := range r.URL.Query() {
		if name, ok := strings.CutPrefix(key, "X-Amz-"); ok {
			fields[name] = values[0]
		}
	}
	if len(fields) == 0 {
		return nil, missingToken.with("The request is not signed.")
	}
	return fields, nil
}

func (s *signature) verify(r *http.Request, body []byte, secret string) error {
	params, err := parseForm(r.URL.RawQuery)
	if err != nil {
		return err
	}
	canonical := sha256.New()
	fmt.Fprintf(canonical, "%s\n%s\n%s\n", r.Method, canonicalPath(r), canonicalQuery(params))
	for _, name := range s.headers {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		fmt.Fprintf(canonical, "%s:%s\n", name, strings.Join(strings.Fields(value), " "))
	}
	fmt.Fprintf(canonical, "\n%s\n%x", strings.Join(s.headers, ";"), sha256.Sum256(body))

	scope := []string{s.date, s.region, "sqs", "aws4_request"}
	toSign := fmt.Sprintf("%s\n%s\n%s\n%x", signingAlgorithm, s.timestamp, strings.Join(scope, "/"), canonical.Sum(nil))
	sum := []byte("AWS4" + secret)
	for _, text := range append(scope, toSign) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(text))
		sum = mac.Sum(nil)
	}
	if !hmac.Equal(hex.AppendEncode(nil, sum), []byte(s.hex)) {
		return signatureMismatch.with("The signature does not match. Check the secret access key, and that no proxy changes the Host header or the path.")
	}
	return nil
}

// canonicalPath escapes the escaped path again, as every service but S3 does.
func canonicalPath(r *http.Request) string {
	return strings.ReplaceAll(uriEscape(cmp.Or(r.URL.EscapedPath(), "/")), "%2F", "/")
}

func canonicalQuery(params form) string {
	var escaped form
	for _, p := range params {
		if p.key != "X-Amz-Signature" {
			escaped = append(escaped, param{uriEscape(p.key), uriEscape(p.value)})
		}
	}
	slices.SortFunc(escaped, func(a, b param) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value)) })
	pairs := make([]string, len(escaped))
	for i, p := range escaped {
		pairs[i] = p.key + "=" + p.value
	}
	return strings.Join(pairs, "&")
}

func uriEscape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
