//go:build !linux

package main

import "errors"

// Only Linux gets disks of its own. Elsewhere a limit on file size stands in for a full one.

var errNotLinux = errors.New("it needs Linux")

func rerunWithPrivateMounts() (code int, ran bool) { return 0, false }

func whyNoNamespaces() error { return errNotLinux }

func whyNoPowerCut() error { return errNotLinux }

func newSmallDisk(string, uint64) (disk, error) { return nil, errNotLinux }

type ext4Disk struct{ disk }

func newExt4Disk(string) (*ext4Disk, error) { return nil, errNotLinux }

func (*ext4Disk) cutPower() error { return errNotLinux }

func (*ext4Disk) restorePower() error { return errNotLinux }

func skipSyncs() error { return errNotLinux }
