package faults_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/lab/app"
	"github.com/towline-k8s/towline/test/faults/plan"
)

const (
	laptopName = "laptop"
	// requestTimeout lets TCP send its SYN four times.
	requestTimeout  = 10 * time.Second
	requestInterval = 250 * time.Millisecond
)

// newHTTPClient makes a new connection for each request, and never tries again.
func (w *world) newHTTPClient(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	transport := w.laptop.Transport()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return dial(ctx, network, address)
	}
	return &http.Client{Transport: transport, Timeout: requestTimeout}
}

// request fails unless the right backend answers through an object.
func (w *world) request(ctx context.Context, o plan.Object) error {
	from, url, want := w.fromLaptop, "http://"+w.plane.fqdn(o), cmp.Or(o.Namespace, plan.Namespace)
	switch o.Kind {
	case plan.Ingress:
		url = "https://" + w.plane.fqdn(o)
	case plan.Connector:
		url = "http://" + w.route(o)
	case plan.Egress:
		from, url, want = w.fromPod, fmt.Sprintf("http://%s.%s.svc.cluster.local.", o.Name, o.Namespace), laptopName
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := from.Do(req)
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", o.Name, err)
	}
	defer resp.Body.Close()
	var reply app.Reply
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil || reply.Name != want {
		return errors.Join(fmt.Errorf("%s answers %s from %q, want %q", o.Name, resp.Status, reply.Name, want), err)
	}
	return nil
}

// checkAnswers makes one request through each object that should serve.
func (w *world) checkAnswers(ctx context.Context, objects []plan.Object) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var requests errgroup.Group
	for _, o := range objects {
		if o.Served() && o.Kind != plan.Group {
			requests.Go(func() error { return w.request(ctx, o) })
		}
	}
	return requests.Wait()
}

// traffic is steady requests to the witnesses, each until a fault touches its Pod.
type traffic struct {
	done    chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	touched  map[string]bool
	requests int
	failures []error
}

func (w *world) startTraffic(ctx context.Context) (*traffic, error) {
	pods := map[plan.Object]string{}
	for _, o := range witnesses {
		p, err := w.partsOf(ctx, o)
		if err != nil {
			return nil, fmt.Errorf("finding the Pod of %s: %w", o.Name, err)
		}
		pods[o] = p.pod
	}
	t := &traffic{done: make(chan struct{}), touched: map[string]bool{}}
	for o, pod := range pods {
		t.running.Go(func() {
			for t.count(pod, w.request(ctx, o)) {
				select {
				case <-t.done:
					return
				case <-time.After(requestInterval):
				}
			}
		})
	}
	return t, nil
}

// count takes the outcome of a request, and reports whether the Pod is still untouched.
func (t *traffic) count(pod string, err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.touched[pod] {
		return false
	}
	if t.requests++; err != nil {
		t.failures = append(t.failures, fmt.Errorf("at %s: %w", time.Now().UTC().Format("15:04:05.000"), err))
	}
	return true
}

// touch says that Pods are about to be harmed. For the rest of the seed they need answer only when a round has settled.
func (t *traffic) touch(pods ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, pod := range pods {
		t.touched[pod] = true
	}
}

func (t *traffic) wasTouched(pod string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.touched[pod]
}

// stop lets the requests in flight finish.
func (t *traffic) stop() (requests int, err error) {
	close(t.done)
	t.running.Wait()
	if n := len(t.failures); n > 0 {
		err = fmt.Errorf("%d of %d requests failed, the first %w, the last %w", n, t.requests, t.failures[0], t.failures[n-1])
	}
	return t.requests, err
}
