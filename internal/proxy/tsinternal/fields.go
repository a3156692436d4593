package tsinternal

import (
	"fmt"
	"reflect"
)

// unexported names every private field of a library that this package reads or writes.
// It is a variable so that tests can stand for a version in which one has moved.
var unexported = struct {
	stack, derpRoots, endpoint, waitQueue, systemDial string
	listener, four, six, lock, socket, sharedSocket   string
	controlLoop, controlClient                        string
	logBuffer, logFileSize                            string
}{
	stack:         "ipstack",                // netstack.Impl
	derpRoots:     "extraRootCAs",           // magicsock.Conn, written
	endpoint:      "ep",                     // gonet.TCPConn and gonet.UDPConn
	waitQueue:     "wq",                     // the same
	systemDial:    "sysDialForTest",         // tsdial.Dialer, written
	listener:      "testOnlyPacketListener", // magicsock.Conn, written
	four:          "pconn4",                 // magicsock.Conn
	six:           "pconn6",                 // the same
	lock:          "mu",                     // magicsock.RebindingUDPConn, filch.Filch and ipnlocal.LocalBackend
	socket:        "pconn",                  // the same, written
	sharedSocket:  "pconnAtomic",            // the same, written
	controlLoop:   "ccAuto",                 // ipnlocal.LocalBackend
	controlClient: "direct",                 // controlclient.Auto
	logBuffer:     "logbuffer",              // tsnet.Server
	logFileSize:   "maxFileSize",            // filch.Filch, written
}

// field gives the address of a field of the struct that pointer leads to, if it has the expected name and type.
func field[T any](pointer reflect.Value, name string) (*T, error) {
	if pointer.Kind() == reflect.Pointer && pointer.Elem().Kind() == reflect.Struct {
		if f := pointer.Elem().FieldByName(name); f.IsValid() && f.Type() == reflect.TypeFor[T]() {
			return (*T)(f.Addr().UnsafePointer()), nil
		}
	}
	return nil, fmt.Errorf("the library has no field %s of type %s where it was", name, reflect.TypeFor[T]())
}
