package apiserver

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/util/remotecommand"
)

// maxMessage is the longest WebSocket message that the API server takes.
const maxMessage = 32 << 20

// websocketProtocol reads Kubernetes' channel protocols, in which the first
// byte of each message is the number of a stream.
func websocketProtocol(name string, c *cast) (protocol, error) {
	if name != "" && !strings.HasSuffix(name, "channel.k8s.io") {
		return protocol{}, fmt.Errorf("WebSockets of protocol %q cannot be recorded", name)
	}
	encoded := strings.Contains(name, "base64")
	return protocol{
		fromCaller: channelMessages(encoded, func(channel byte, data []byte) error {
			if channel != remotecommand.StreamResize {
				return nil
			}
			return c.resize(data)
		}),
		fromServer: channelMessages(encoded, func(channel byte, data []byte) error {
			if channel != remotecommand.StreamStdOut && channel != remotecommand.StreamStdErr {
				return nil
			}
			return c.output(uint32(channel), data)
		}),
	}, nil
}

func channelMessages(encoded bool, handle func(channel byte, data []byte) error) decoder {
	return func(r io.Reader) func() error {
		return func() error {
			message, err := readMessage(r)
			if err != nil || len(message) == 0 {
				return err
			}
			channel, data := message[0], message[1:]
			if encoded {
				channel -= '0'
				if data, err = base64.StdEncoding.AppendDecode(nil, data); err != nil {
					return fmt.Errorf("decoding a WebSocket message: %w", err)
				}
			}
			return handle(channel, data)
		}
	}
}

// readMessage reads the frames of one message. A control frame gives an empty one.
func readMessage(r io.Reader) ([]byte, error) {
	var message bytes.Buffer
	for fragmented := false; ; {
		h, err := readFrameHeader(r)
		if err != nil {
			return nil, err
		}
		start := message.Len()
		if h.length > uint64(maxMessage-start) {
			return nil, fmt.Errorf("a WebSocket message is longer than %d bytes", maxMessage)
		}
		if _, err := io.CopyN(&message, r, int64(h.length)); err != nil {
			return nil, err
		}
		for i := range message.Len() - start {
			message.Bytes()[start+i] ^= h.mask[i%len(h.mask)]
		}
		if h.control {
			message.Truncate(start)
		} else {
			fragmented = !h.final
		}
		if !fragmented {
			return message.Bytes(), nil
		}
	}
}

// frameHeader is described in section 5.2 of RFC 6455.
type frameHeader struct {
	final, control bool
	length         uint64
	// mask is zero for a frame that has none.
	mask [4]byte
}

func readFrameHeader(r io.Reader) (frameHeader, error) {
	var first [2]byte
	if _, err := io.ReadFull(r, first[:]); err != nil {
		return frameHeader{}, err
	}
	h := frameHeader{final: first[0]&0x80 != 0, control: first[0]&0x08 != 0, length: uint64(first[1] & 0x7f)}
	var err error
	switch h.length {
	case 126:
		var length uint16
		err = binary.Read(r, binary.BigEndian, &length)
		h.length = uint64(length)
	case 127:
		err = binary.Read(r, binary.BigEndian, &h.length)
	}
	if masked := first[1]&0x80 != 0; masked && err == nil {
		_, err = io.ReadFull(r, h.mask[:])
	}
	return h, err
}
