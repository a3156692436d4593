package l7

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/signing"
	"github.com/towline-k8s/towline/test/must"
)

func processCPU(b *testing.B) time.Duration {
	var now unix.Timespec
	must.Succeed(b, unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

// startBareBackend answers each request without parsing it, so that nearly all the CPU time is the proxy's.
func startBareBackend(b *testing.B) string {
	ln := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	b.Cleanup(func() { _ = ln.Close() })
	go func() {
		for c, err := ln.Accept(); err == nil; c, err = ln.Accept() {
			go func() {
				defer func() { _ = c.Close() }()
				for in := bufio.NewReader(c); skipHead(in) == nil; {
					_, _ = io.WriteString(c, "HTTP/1.1 204 No Content\r\n\r\n")
				}
			}()
		}
	}()
	return ln.Addr().String()
}

func skipHead(in *bufio.Reader) error {
	for {
		if line, err := in.ReadSlice('\n'); err != nil || len(line) == len("\r\n") {
			return err
		}
	}
}

// BenchmarkSignedIdentity gives the CPU time of a request with and without a token. The two take turns, so that other load weighs on both.
func BenchmarkSignedIdentity(b *testing.B) {
	const batch = 100
	p, to := startProxy(b, Options{}), only(at(startBareBackend(b)))
	var requests [2]func()
	for i, guard := range []towlinev1.Guard{{}, demanding(towlinev1.RequestGuard{SignedFor: signed.SignedFor})} {
		site, arrival := startSite(b, p, serving(towlinev1.Rule{Guard: guard, Targets: to})), anaAtLaptop
		signWith(site, must.Get(signing.New()))
		arrival.TLS = true
		c := must.Get(tls.Dial("tcp", open(b, site, arrival), clientTLS()))
		b.Cleanup(func() { _ = c.Close() })
		in := bufio.NewReader(c)
		requests[i] = func() {
			_, _ = io.WriteString(c, "GET / HTTP/1.1\r\nHost: web.example.ts.net\r\nUser-Agent: bench\r\nAccept: */*\r\n\r\n")
			if resp := must.Get(http.ReadResponse(in, nil)); resp.StatusCode != http.StatusNoContent {
				b.Fatal(resp.Status)
			}
		}
	}
	var spent [2]time.Duration
	for b.Loop() {
		for i, request := range requests {
			start := processCPU(b)
			for range batch {
				request()
			}
			spent[i] += processCPU(b) - start
		}
	}
	b.ReportMetric(float64(spent[0])/float64(b.N*batch), "plain-cpu-ns")
	b.ReportMetric(float64(spent[1])/float64(b.N*batch), "signed-cpu-ns")
	b.ReportMetric(100*float64(spent[1]-spent[0])/float64(spent[0]), "%more")
}
