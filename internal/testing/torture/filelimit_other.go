//go:build !unix

package main

import "errors"

const canLimitFiles = false

func limitFiles(bool) error { return errors.ErrUnsupported }
