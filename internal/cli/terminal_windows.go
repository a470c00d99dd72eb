package cli

import "golang.org/x/sys/windows"

// enableSequences turns on the console's handling of escape sequences. By default the
// console prints them as text.
func enableSequences(fd int) bool {
	var mode uint32
	return windows.GetConsoleMode(windows.Handle(fd), &mode) == nil &&
		windows.SetConsoleMode(windows.Handle(fd), mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
