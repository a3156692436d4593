package forwardproxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
)

// The numbers of SOCKS5, from RFC 1928.
const (
	socksVersion = 5

	methodNone, methodUnacceptable = 0, 0xff

	commandConnect, commandAssociate = 1, 3

	addressIPv4, addressName, addressIPv6 = 1, 3, 4
)

type reply byte

const (
	replySucceeded reply = iota
	replyFailure
	replyNotAllowed
	_
	replyHostUnreachable
	replyConnectionRefused
	replyExpired
	replyUnknownCommand
	replyUnknownAddressType
)

const socks4Version = 4

// socks4Refusal lets a client of the older protocol fail at once, and in its own words.
var socks4Refusal = []byte{0, 91, 0, 0, 0, 0, 0, 0}

var errAddressType = errors.New("unknown type of address")

// readCounted reads a byte, and then as many more as that says.
func readCounted(in io.Reader) ([]byte, error) {
	count, err := readBytes(in, 1)
	if err != nil {
		return nil, err
	}
	return readBytes(in, int(count[0]))
}

func readBytes(in io.Reader, n int) ([]byte, error) {
	read := make([]byte, n)
	_, err := io.ReadFull(in, read)
	return read, err
}

// readTarget reads an address of a type, and a port. It reads no byte beyond them.
func readTarget(in io.Reader, addressType byte) (Target, error) {
	var size int
	switch addressType {
	case addressIPv4:
		size = 4
	case addressIPv6:
		size = 16
	case addressName:
		count, err := readBytes(in, 1)
		if err != nil {
			return Target{}, err
		}
		size = int(count[0])
	default:
		return Target{}, errAddressType
	}
	read, err := readBytes(in, size+2)
	if err != nil {
		return Target{}, err
	}
	target := Target{Host: string(read[:size]), Port: binary.BigEndian.Uint16(read[size:])}
	if addressType != addressName {
		addr, _ := netip.AddrFromSlice(read[:size])
		target.Host = addr.String()
	}
	return target, nil
}

// appendTarget takes a host of at most 255 bytes.
func appendTarget(out []byte, target Target) []byte {
	switch addr, err := netip.ParseAddr(target.Host); {
	case err != nil || addr.String() != target.Host || addr.Zone() != "":
		out = append(append(out, addressName, byte(len(target.Host))), target.Host...)
	case addr.Is4():
		out = append(append(out, addressIPv4), addr.AsSlice()...)
	default:
		out = append(append(out, addressIPv6), addr.AsSlice()...)
	}
	return binary.BigEndian.AppendUint16(out, target.Port)
}

// datagramHeader goes before the payload of a datagram from or to a target.
func datagramHeader(target Target) []byte { return appendTarget([]byte{0, 0, 0}, target) }

// readDatagram reports false for a fragment too: a server need not reassemble those.
func readDatagram(datagram []byte) (target Target, payload []byte, ok bool) {
	if len(datagram) < 4 || datagram[2] != 0 {
		return Target{}, nil, false
	}
	rest := bytes.NewBuffer(datagram[4:])
	target, err := readTarget(rest, datagram[3])
	return target, rest.Bytes(), err == nil
}
