package apiserver

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/moby/spdystream/spdy"
	corev1 "k8s.io/api/core/v1"
)

// decoder begins to read one direction of a stream. Each call of next records
// one message, and reads no further than that message's end.
type decoder func(io.Reader) (next func() error)

// protocol finds output and terminal sizes in a stream. Input is never recorded.
type protocol struct{ fromCaller, fromServer decoder }

// protocolOf gives the protocol that the API server has agreed to.
func protocolOf(answer http.Header, c *cast) (protocol, error) {
	switch upgrade := answer.Get("Upgrade"); strings.ToLower(upgrade) {
	case "spdy/3.1":
		s := &spdySession{cast: c}
		return protocol{spdyFrames(s.fromCaller), spdyFrames(s.fromServer)}, nil
	case "websocket":
		return websocketProtocol(answer.Get("Sec-Websocket-Protocol"), c)
	default:
		return protocol{}, fmt.Errorf("streams of protocol %q cannot be recorded", upgrade)
	}
}

// spdySession learns the purpose of each stream as the caller opens it.
type spdySession struct {
	cast  *cast
	types sync.Map // spdy.StreamId to its type
}

func (s *spdySession) is(stream spdy.StreamId, streamType string) bool {
	known, _ := s.types.Load(stream)
	return known == streamType
}

func (s *spdySession) fromCaller(frame spdy.Frame) error {
	switch frame := frame.(type) {
	case *spdy.SynStreamFrame:
		// The server honours only the first opening of a stream.
		s.types.LoadOrStore(frame.StreamId, frame.Headers.Get(corev1.StreamType))
	case *spdy.DataFrame:
		if s.is(frame.StreamId, corev1.StreamTypeResize) {
			return s.cast.resize(frame.Data)
		}
	}
	return nil
}

// fromServer records all but the exit status, so a stream that was not understood is recorded too.
func (s *spdySession) fromServer(frame spdy.Frame) error {
	if data, ok := frame.(*spdy.DataFrame); ok && !s.is(data.StreamId, corev1.StreamTypeError) {
		return s.cast.output(uint32(data.StreamId), data.Data)
	}
	return nil
}

func spdyFrames(handle func(spdy.Frame) error) decoder {
	return func(r io.Reader) func() error {
		framer, openErr := spdy.NewFramer(io.Discard, r)
		return func() error {
			if openErr != nil {
				return openErr
			}
			frame, err := framer.ReadFrame()
			if err != nil {
				return fmt.Errorf("reading a SPDY frame: %w", err)
			}
			return handle(frame)
		}
	}
}
