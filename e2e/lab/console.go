package lab

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// A console is a terminal that keeps all that is written to it.
type console struct {
	mutex sync.Mutex
	text  []byte
}

// open returns the device for a machine, and a function that closes it.
func (c *console) open(t require.TestingT) (device string, unplug func()) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	raw, err := screen.SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		number, err := unix.IoctlGetInt(int(fd), unix.TIOCGPTN)
		require.NoError(t, err)
		require.NoError(t, unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		device = fmt.Sprint("/dev/pts/", number)
	}))
	// Reading fails whenever nobody has the other end open.
	holder, err := os.OpenFile(device, os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	go func() {
		for buffer := make([]byte, 4096); ; {
			size, err := screen.Read(buffer)
			if errors.Is(err, os.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(50 * time.Millisecond) // systemd hangs the terminal up as it starts
			}
			c.mutex.Lock()
			c.text = append(c.text, buffer[:size]...)
			c.mutex.Unlock()
		}
	}()
	return device, func() { _, _ = screen.Close(), holder.Close() }
}

// Console is all that has been on the machine's screen.
func (m *Machine) Console() string {
	m.console.mutex.Lock()
	defer m.console.mutex.Unlock()
	return string(m.console.text)
}
