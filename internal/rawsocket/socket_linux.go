package rawsocket

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Receive is read(2).
func Receive(fd uintptr, p []byte) (int, error) { return transfer(unix.SYS_RECVFROM, fd, p, 0) }

// Send is write(2).
func Send(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL)
}

// SendSegment is Send, and later bytes do not join these in the kernel's buffer.
func SendSegment(fd uintptr, p []byte) (int, error) {
	return transfer(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL|unix.MSG_EOR)
}

// The socket never blocks, so the scheduler need not be told, and recvfrom and
// sendto skip the file layer that read and write go through.
func transfer(call, fd uintptr, p []byte, flags uintptr) (int, error) {
	n, _, errno := unix.RawSyscall6(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
