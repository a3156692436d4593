package l4

import (
	"io"
	"net"
	"reflect"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/adapters/gonet"
	"gvisor.dev/gvisor/pkg/waiter"
)

// stackEndpoint finds what lies under a connection of the user-space stack.
// gonet can neither send a reset nor wait for data without a buffer, and does
// not export the two fields that can. If a new version renames them, relaying
// still works without those two things, and this package's tests fail.
func stackEndpoint(conn net.Conn) (tcpip.Endpoint, *waiter.Queue, bool) {
	switch conn := conn.(type) {
	case *deadlineConn:
		return stackEndpoint(conn.TCPConn)
	case *gonet.TCPConn, *gonet.UDPConn:
		endpoint, hasEndpoint := field[tcpip.Endpoint](reflect.ValueOf(conn), "ep")
		queue, hasQueue := field[*waiter.Queue](reflect.ValueOf(conn), "wq")
		return endpoint, queue, hasEndpoint && hasQueue
	}
	return nil, nil, false
}

func field[T any](pointer reflect.Value, name string) (value T, ok bool) {
	f := pointer.Elem().FieldByName(name)
	if !f.IsValid() || f.Type() != reflect.TypeFor[T]() {
		return value, false
	}
	return *(*T)(f.Addr().UnsafePointer()), true
}

// forgetWritten returns a function for the only writer of conn to call after each
// write. The stack keeps the slice that it last copied from, so each idle
// connection could otherwise keep a whole buffer from being collected.
func forgetWritten(conn net.Conn) func() {
	if endpoint, _, ok := stackEndpoint(conn); ok {
		if source, _ := field[*io.LimitedReader](reflect.ValueOf(endpoint), "limRdr"); source != nil {
			return func() { source.R = nil }
		}
	}
	return func() {}
}

// awaitData returns a function that blocks until a read from conn would not.
// For a connection of an unknown type, it returns at once.
func awaitData(conn net.Conn) (await, release func()) {
	endpoint, queue, ok := stackEndpoint(conn)
	if !ok {
		return func() {}, func() {}
	}
	const events = waiter.ReadableEvents | waiter.EventErr | waiter.EventHUp
	entry, woken := waiter.NewChannelEntry(events)
	queue.EventRegister(&entry)
	return func() {
		for endpoint.Readiness(events) == 0 {
			<-woken
		}
	}, func() { queue.EventUnregister(&entry) }
}
