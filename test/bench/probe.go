package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"tailscale.com/tailcfg"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/app"
)

// hubClient reaches Pods and cluster IPs without the tailnet.
var hubClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// get copies the body at url to sink. Any status but 200 is an error.
func get(ctx context.Context, from *http.Client, url string, sink func(io.Reader) error) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := from.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s: %s", url, resp.Status)
	}
	// A connection is used again only if its body was read to the end.
	return errors.Join(sink(resp.Body), discard(resp.Body))
}

func discard(body io.Reader) error {
	_, err := io.Copy(io.Discard, body)
	return err
}

// ask returns the app's answer at url.
func ask(ctx context.Context, from *http.Client, url string) (reply app.Reply, err error) {
	err = get(ctx, from, url, func(body io.Reader) error { return json.NewDecoder(body).Decode(&reply) })
	return reply, err
}

// awaitAnswer asks until the app answers, for as long as the trial may take.
func awaitAnswer(ctx context.Context, from *http.Client, url string) error {
	const attemptTimeout = 5 * time.Second
	deadline, _ := ctx.Deadline()
	return lab.Wait(ctx, time.Until(deadline), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		_, err := ask(ctx, from, url)
		return err
	})
}

// startProxy exposes an object on a new proxy, and returns its tailnet name once it answers over
// a direct path. The peer stands in for it in a world with no cluster.
func (w *world) startProxy(ctx context.Context, scheme string, obj client.Object) (host string, err error) {
	if w.cluster == nil {
		host = w.peer.FQDN
	} else if host, err = w.fqdn(obj.GetName()), w.expose(ctx, obj); err != nil {
		return "", err
	}
	transport := w.transport()
	defer transport.CloseIdleConnections()
	if err := awaitAnswer(ctx, &http.Client{Transport: transport}, scheme+"://"+host); err != nil {
		return "", err
	}
	return host, lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		direct, err := w.ping(ctx, host)
		if err == nil && !direct {
			err = fmt.Errorf("the path to %s is relayed", host)
		}
		return err
	})
}

// ping is `tailscale ping` from the laptop, which passes beside WireGuard.
func (w *world) ping(ctx context.Context, host string) (direct bool, err error) {
	addrs, err := w.laptop.LookupHost(ctx, host)
	if err != nil {
		return false, err
	}
	pong, err := w.laptop.Local.Ping(ctx, addrs[0], tailcfg.PingDisco)
	if err != nil {
		return false, err
	}
	if pong.Err != "" {
		return false, errors.New(pong.Err)
	}
	return pong.Endpoint != "", nil
}

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
