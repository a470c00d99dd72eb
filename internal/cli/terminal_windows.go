package cli

import "golang.org/x/sys/windows"

// enableSequences asks the console to obey escape sequences, which by default it prints.
func enableSequences(fd int) bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Handle(fd), &mode) == nil &&
		windows.SetConsoleMode(windows.Handle(fd), mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
