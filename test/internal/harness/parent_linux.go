package harness

import "syscall"

// DieWithParent leaves no daemon behind a test that timed out.
func DieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
