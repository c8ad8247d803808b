package fakecluster

import (
	"io"
	"net"
	"slices"
	"sync"
)

// writesInFlight is how far a writer may be ahead of its reader.
const writesInFlight = 64

// A command opens hundreds of connections.
var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

const bufferSize = 32 << 10

// newConnection returns the two ends of a connection in memory. It is buffered, as TCP is:
// over a bare net.Pipe, two TLS peers that write at once would wait for each other.
func newConnection() (client, server net.Conn) {
	client, nearClient := net.Pipe()
	server, nearServer := net.Pipe()
	go relay(nearServer, nearClient)
	go relay(nearClient, nearServer)
	return client, server
}

// relay delivers all that was written, and then the end of the connection.
func relay(to, from net.Conn) {
	inFlight := make(queue, writesInFlight)
	go func() {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		_, _ = io.CopyBuffer(inFlight, from, buffer[:]) // any error is the end
		close(inFlight)
	}()
	for data := range inFlight {
		_, _ = to.Write(data) // what follows the reader's leaving is lost
	}
	_ = to.Close()
}

type queue chan []byte

func (q queue) Write(data []byte) (int, error) {
	q <- slices.Clone(data)
	return len(data), nil
}

// splice copies both ways until either side ends, and then closes both.
func splice(a, b io.ReadWriteCloser) {
	pump := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		_, _ = a.Close(), b.Close()
	}
	go pump(a, b)
	pump(b, a)
}
