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
	controlClient, newClient, discoKey                string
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
	lock:          "mu",                     // magicsock.RebindingUDPConn and filch.Filch
	socket:        "pconn",                  // the same, written
	sharedSocket:  "pconnAtomic",            // the same, written
	controlClient: "direct",                 // controlclient.Auto
	newClient:     "ccGen",                  // ipnlocal.LocalBackend, written
	discoKey:      "discoAtomic",            // magicsock.Conn, written
	logBuffer:     "logbuffer",              // tsnet.Server
	logFileSize:   "maxFileSize",            // filch.Filch, written
}

// field gives the address of a field of the struct that pointer leads to, if it has the expected name and type.
// A function's type may have a name that is not exported.
func field[T any](pointer reflect.Value, name string) (*T, error) {
	want := reflect.TypeFor[T]()
	if f := fieldNamed(pointer, name); f.IsValid() && (f.Type() == want || want.Kind() == reflect.Func && f.Type().ConvertibleTo(want)) {
		return (*T)(f.Addr().UnsafePointer()), nil
	}
	return nil, missingField(name, want)
}

// fieldWithMethods is field for one whose type is not exported, and whose address implements T.
func fieldWithMethods[T any](pointer reflect.Value, name string) (methods T, err error) {
	if f := fieldNamed(pointer, name); f.IsValid() {
		if found, ok := reflect.TypeAssert[T](reflect.NewAt(f.Type(), f.Addr().UnsafePointer())); ok {
			return found, nil
		}
	}
	return methods, missingField(name, reflect.TypeFor[T]())
}

func fieldNamed(pointer reflect.Value, name string) reflect.Value {
	if pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return pointer.Elem().FieldByName(name)
}

func missingField(name string, want reflect.Type) error {
	return fmt.Errorf("the library has no field %s of type %s where it was", name, want)
}
