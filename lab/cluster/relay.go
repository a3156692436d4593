package cluster

import (
	"bytes"
	"io"
	"net"
	"time"
)

// relayLate joins each connection of listener to target, and holds back what target sends.
func relayLate(listener net.Listener, target string, delay func() time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = client.Close() }()
			server, err := net.Dial("tcp", target)
			if err != nil {
				return
			}
			go func() {
				_, _ = io.Copy(server, client) // any failure ends the connection, as does success
				_ = server.Close()
			}()
			copyLate(client, server, delay)
		}()
	}
}

// copyLate keeps reading while earlier bytes wait, so that delays do not add up.
func copyLate(dst io.Writer, src io.Reader, delay func() time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1<<14)
	go func() {
		defer close(chunks)
		buffer := make([]byte, 32<<10)
		for {
			n, err := src.Read(buffer)
			chunks <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay())}
			if err != nil {
				return
			}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		_, _ = dst.Write(c.data) // a client that is gone is noticed by the other direction
	}
}
