package cli

import "syscall"

// killWithParent has the kernel kill the program if oneq is killed. Otherwise the
// message's lease would expire, and the program would still be running during the next
// attempt.
func killWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
