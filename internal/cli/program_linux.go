package cli

import "syscall"

// killWithParent ends the program if oneq is killed. Nothing would renew its
// lease, so it would run on beside the message's next attempt.
func killWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
