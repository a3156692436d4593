package l4

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"

	"github.com/towline-k8s/towline/test/must"
)

// eachDirection joins a client to a server, as inbound flows and as egress do.
func eachDirection(t *testing.T, test func(t *testing.T, client, server net.Conn, r *Relay, results chan Result)) {
	for name, sides := range map[string][2]pairFunc{
		"inbound": {stackTCP, kernelTCP}, "egress": {kernelTCP, stackTCP},
		"inbound by the library": {libraryTCP, kernelTCP}, "egress by the library": {kernelTCP, libraryTCP},
	} {
		t.Run(name, func(t *testing.T) {
			results := make(chan Result, 1)
			engine := NewEngine(Options{Observer: func(string, Flow) func(Result) { return func(r Result) { results <- r } }})
			client, accepted := sides[0](t)
			dialled, server := sides[1](t)
			r := relayTo(t, engine, dialled)
			go r.ServeTCP(accepted, caller, service)
			test(t, client, server, r, results)
			eventually(t, "the flow to end", func() bool { open, _ := engine.Open(); return open == 0 })
		})
	}
}

func TestHalfCloseAndLargeTransfers(t *testing.T) {
	payload := make([]byte, 4<<20)
	must.Get(rand.NewChaCha8([32]byte{}).Read(payload))
	eachDirection(t, func(t *testing.T, client, server net.Conn, _ *Relay, results chan Result) {
		go func() {
			request, _ := io.ReadAll(server) // answers only after the half-close
			_, _ = server.Write(request[1:])
			_ = server.Close()
		}()
		must.Get(client.Write(payload))
		if err := CloseWrite(client); err != nil {
			t.Fatal(err)
		}
		if got := must.Get(io.ReadAll(client)); !bytes.Equal(got, payload[1:]) {
			t.Errorf("got %d bytes that differ from the %d sent", len(got), len(payload)-1)
		}
		if r := <-results; r.Err != nil || r.Sent != int64(len(payload)) || r.Received != r.Sent-1 || !r.Backend.IsValid() {
			t.Errorf("observed %+v", r)
		}
	})
}

func wantReset(t *testing.T, conn net.Conn) {
	t.Helper()
	var netErr net.Error
	if _, err := io.ReadAll(conn); !errors.As(err, &netErr) || netErr.Timeout() {
		t.Errorf("got %v, want a reset", err)
	}
}

func TestResetsArePassedOn(t *testing.T) {
	eachDirection(t, func(t *testing.T, client, server net.Conn, _ *Relay, _ chan Result) {
		Reset(server)
		wantReset(t, client)
	})
	eachDirection(t, func(t *testing.T, client, server net.Conn, _ *Relay, _ chan Result) {
		Reset(client)
		wantReset(t, server)
	})
}

func TestCloseResetsOpenConnections(t *testing.T) {
	eachDirection(t, func(t *testing.T, client, server net.Conn, r *Relay, _ chan Result) {
		must.Get(io.WriteString(client, "x"))
		readN(server, 1)
		r.Close()
		wantReset(t, client)
		wantReset(t, server)
	})
}

func TestAFailedDialResetsTheClient(t *testing.T) {
	engine := NewEngine(Options{})
	r := engine.Relay("test", func(context.Context, Flow) (net.Conn, error) { return nil, ErrNoBackend })
	client, accepted := stackTCP(t)
	r.ServeTCP(accepted, caller, service)
	wantReset(t, client)
	if open, _ := engine.Open(); open != 0 {
		t.Errorf("%d connections are counted", open)
	}
}

func TestConnectionLimits(t *testing.T) {
	backend := greeter(t, "127.0.0.1:0", "")
	engine := loopbackEngine(Options{Process: Limits{TCP: 3}, Exposure: Limits{TCP: 2}})
	a, b := engine.Router("a"), engine.Router("b")
	defer b.Close()
	for i, step := range []struct {
		relay *Relay
		want  error
	}{{a, nil}, {a, nil}, {a, ErrLimit}, {b, nil}, {b, ErrLimit}} {
		if _, err := step.relay.OpenTCP(caller, backend); !errors.Is(err, step.want) {
			t.Fatalf("connection %d: got %v, want %v", i, err, step.want)
		}
	}
	a.Close() // its connections were never accepted, and must still be released
	eventually(t, "room", func() bool { _, err := b.OpenTCP(caller, backend); return err == nil })
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pool
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestIdleConnectionsHoldNoBuffers(t *testing.T) {
	const connections = 50
	engine := NewEngine(Options{})
	var ends [connections][4]net.Conn
	for i := range ends {
		ends[i][0], ends[i][1] = stackTCP(t)
		ends[i][2], ends[i][3] = kernelTCP(t)
	}
	before := heap()
	for _, end := range ends {
		go relayTo(t, engine, end[2]).ServeTCP(end[1], caller, service)
		for _, way := range [][2]net.Conn{{end[0], end[3]}, {end[3], end[0]}} {
			must.Get(io.WriteString(way[0], "x"))
			readN(way[1], 1)
		}
		heap() // With the pool emptied, no two connections can keep the same buffer alive.
	}
	if each := (heap() - before) / connections; each > int64(len(buffer{}))/4 {
		t.Errorf("an idle connection holds %d bytes", each)
	}
}

func BenchmarkTCP(b *testing.B) {
	client, accepted := stackTCP(b)
	dialled, server := kernelTCP(b)
	go relayTo(b, NewEngine(Options{}), dialled).ServeTCP(accepted, caller, service)
	go func() { _, _ = io.Copy(io.Discard, server) }()
	chunk := make([]byte, 1<<16)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		must.Get(client.Write(chunk))
	}
}

// Router returns a Relay that sends each flow to its own Destination, if
// Options.Permit allows it.
func (e *Engine) Router(exposure string) *Relay {
	return e.Relay(exposure, func(ctx context.Context, f Flow) (net.Conn, error) {
		return e.Dial(ctx, f.Network, f.Destination)
	})
}
