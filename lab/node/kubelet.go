package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"

	"github.com/towline-k8s/towline/lab/node/remote"
)

// serveKubelet serves the parts of a kubelet's API that the lab has: logs, and exec without a terminal.
func (a *Agent) serveKubelet(context.Context) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("kubelet", nil, nil)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return err
	}
	var listener net.Listener
	err = a.host.Do(func() (err error) {
		listener, err = tls.Listen("tcp", ":10250", &tls.Config{Certificates: []tls.Certificate{pair}})
		return err
	})
	if err != nil {
		return fmt.Errorf("serving the kubelet's API: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", a.serveExec)
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", a.serveLogs)
	server := &http.Server{Handler: mux}
	context.AfterFunc(a.ctx, func() { _ = server.Close() })
	a.running.Go(func() { _ = server.Serve(listener) })
	return nil
}

func (a *Agent) serveExec(w http.ResponseWriter, r *http.Request) {
	query, streams := r.URL.Query(), 0
	_, process, err := a.runningContainer(r.PathValue("namespace"), r.PathValue("pod"), r.PathValue("container"))
	if query.Has(corev1.ExecTTYParam) {
		err = errors.New("the lab has no terminals")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for _, wanted := range []string{corev1.ExecStdinParam, corev1.ExecStdoutParam, corev1.ExecStderrParam} {
		if query.Has(wanted) {
			streams++
		}
	}
	remote.Serve(w, r, streams, func(s remote.Streams) error {
		cmd := process.Command(a.ctx, query[corev1.ExecCommandParam])
		cmd.Stdin, cmd.Stdout, cmd.Stderr = s.Stdin, s.Stdout, s.Stderr
		if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
			return err
		}
		return nil
	})
}
