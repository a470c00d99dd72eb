//go:build !linux

package main

import (
	"context"
	"net"
)

// Only Linux has network namespaces, so no network is ever made here.
type network struct{ listener net.Listener }

func whyNoNetwork() error { return errNotLinux }

func newNetwork(context.Context, int) (*network, error) { return nil, errNotLinux }

func (*network) drop(int, direction) error { return errNotLinux }

func (*network) addr() string { return "" }

func (*network) command(int, string) []string { return nil }

func (*network) close() error { return errNotLinux }
