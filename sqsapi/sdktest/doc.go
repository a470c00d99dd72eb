// Package sdktest drives package sqsapi with AWS's own clients. It is a module of its own, so
// that they stay out of users' dependency graphs.
package sdktest
