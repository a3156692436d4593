package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/towline-k8s/towline/lab"
)

// relayAPI serves the cluster's API on the client's own loopback, since the lab lets no TCP pass
// between the two. It adds Pods' logs, which the lab's nodes do not serve.
func relayAPI(cluster *lab.Cluster, client *lab.Client) (address string, stop func(), err error) {
	target, err := url.Parse(cluster.RESTConfig.Host)
	if err != nil {
		return "", nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	if proxy.Transport, err = rest.TransportFor(cluster.RESTConfig); err != nil {
		return "", nil, err
	}
	listener, err := client.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, fmt.Errorf("relaying the API server: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", proxy)
	mux.Handle("GET /api/v1/namespaces/{namespace}/pods/{pod}/log", &podLogs{cluster: cluster, marks: map[string][]mark{}})
	server := &http.Server{Handler: mux}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), func() { _ = server.Close() }, nil
}

// podLogs serves log files, whose lines have no times. For sinceTime it leaves out what it had
// already seen by then, which keeps the suite's repeated counts of mirrored requests apart.
type podLogs struct {
	cluster *lab.Cluster

	mu    sync.Mutex
	marks map[string][]mark
}

// mark is the length of a log at some time.
type mark struct {
	at     time.Time
	length int
}

func (p *podLogs) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	text, err := p.cluster.Agent.Logs(r.PathValue("namespace"), r.PathValue("pod"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	since, _ := time.Parse(time.RFC3339, r.FormValue("sinceTime")) // Without one it is the beginning of time.
	p.mu.Lock()
	defer p.mu.Unlock()
	seen := 0
	for _, m := range p.marks[r.URL.Path] {
		if m.at.Before(since) {
			seen = min(m.length, len(text))
		}
	}
	p.marks[r.URL.Path] = append(p.marks[r.URL.Path], mark{time.Now(), len(text)})
	_, _ = io.WriteString(w, text[seen:])
}
