//go:build unix

package cli

func enableSequences(int) bool { return true }
