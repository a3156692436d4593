package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/lab"
)

const (
	// answerTimeout runs from when a request has its connection.
	answerTimeout = 10 * time.Second
	appAnswer     = `"name":"web"`
)

// errUnconnected marks a request whose connection was refused or timed out.
var errUnconnected = errors.New("no connection")

// path is one way for traffic into or out of the cluster.
type path struct {
	name string
	// replicated says that a group of two serves it.
	replicated bool
	// request uses a new connection, and does not retry.
	request func(context.Context) error
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// get is a request whose answer must contain a text.
func (w world) get(dial dialer, url, text string) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var connected atomic.Bool
		transport := w.laptop.Transport()
		transport.DisableKeepAlives = true
		transport.DialContext = func(_ context.Context, network, address string) (net.Conn, error) {
			conn, err := dial(ctx, network, address)
			if connected.Store(err == nil); err == nil {
				time.AfterFunc(answerTimeout, cancel)
			}
			return conn, err
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil && !connected.Load() {
			return fmt.Errorf("%w: %w", errUnconnected, err)
		} else if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if err == nil && !strings.Contains(string(body), text) {
			err = fmt.Errorf("%s answers %s with %.200q, want %q", url, resp.Status, body, text)
		}
		return err
	}
}

// toApp is a request from the laptop, which the app must answer. The name is looked up once, so
// that a slow look-up is not taken for a connection that failed.
func (w world) toApp(url string) func(context.Context) error {
	var known atomic.Pointer[string]
	return w.get(func(ctx context.Context, network, address string) (net.Conn, error) {
		if resolved := known.Load(); resolved != nil {
			address = *resolved
		}
		conn, err := w.laptop.DialContext(ctx, network, address)
		if err == nil {
			known.Store(new(conn.RemoteAddr().String()))
		}
		return conn, err
	}, url, appAnswer)
}

// throughGroup is a request from a node to the laptop, by the cluster IP of an egress Service on a group.
func (w world) throughGroup(node, service string) func(context.Context) error {
	w.T.Helper()
	return w.get(w.cluster.Node(node).DialContext, "http://"+w.serviceBehind(service).Spec.ClusterIP+":8080", laptopGreeting)
}

// serviceBehind waits for the ClusterIP Service that an egress Service on a group leads to.
func (w world) serviceBehind(service string) *corev1.Service {
	w.T.Helper()
	egress, inner := &corev1.Service{}, &corev1.Service{}
	w.AwaitObject(egress, service, func() bool { return egress.Spec.ExternalName != "placeholder" })
	name, _, _ := strings.Cut(egress.Spec.ExternalName, ".")
	w.Get(inner, ours(name))
	return inner
}

// fromPod is a request from one of the app's Pods, whose answer must contain a text.
func (w world) fromPod(url, text string) func(context.Context) error {
	return func(ctx context.Context) error {
		body, err := w.curl(ctx, url)
		if err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("%s answers %.200q, want %q", url, body, text)
		}
		if err != nil {
			time.Sleep(time.Second) // each try starts several processes
		}
		return err
	}
}

// awaitPaths waits until every path has served. It names each one that does not.
func (w world) awaitPaths(paths []path) {
	w.T.Helper()
	errs := make([]error, len(paths))
	var waiting sync.WaitGroup
	for i, p := range paths {
		waiting.Go(func() {
			if err := lab.Wait(w.T.Context(), patience, p.request); err != nil {
				errs[i] = fmt.Errorf("%s: %w", p.name, err)
			}
		})
	}
	waiting.Wait()
	check(w.T, errors.Join(errs...))
}
