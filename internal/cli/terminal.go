package cli

import (
	"os"

	"golang.org/x/term"
)

const (
	enterFullScreen = "\x1b[?1049h\x1b[?25l"
	leaveFullScreen = "\x1b[?25h\x1b[?1049l"
	cursorHome      = "\x1b[H"
	clearLine       = "\x1b[K"
	clearBelow      = "\x1b[J"
)

// terminal returns the descriptor of a stream that is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func isTerminal(stream any) bool {
	_, ok := terminal(stream)
	return ok
}

// isScreen reports whether a stream is a terminal that supports ANSI escape sequences.
func isScreen(stream any) bool {
	fd, ok := terminal(stream)
	return ok && os.Getenv("TERM") != "dumb" && enableSequences(fd)
}

func screenSize(stream any) (width, height int) {
	fd, _ := terminal(stream)
	width, height, err := term.GetSize(fd)
	if err != nil || width < 2 || height < 4 {
		return 80, 24
	}
	return width, height
}
