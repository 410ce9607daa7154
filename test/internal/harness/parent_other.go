//go:build unix && !linux

package harness

import "syscall"

func DieWithParent() *syscall.SysProcAttr { return nil }
