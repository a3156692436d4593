package e2e_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
	networkingv1 "k8s.io/api/networking/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/programs"
	"github.com/towline-k8s/towline/lab/sandbox"
	"github.com/towline-k8s/towline/test/must"
)

const (
	appsGroup = "apps"
	// realAppPort is where each app listens, behind port 80 of its Service.
	realAppPort = 9000
)

// TestRealClientsReachRealApps_Slow uses clients that notice a changed byte or a lost header.
func TestRealClientsReachRealApps_Slow(t *testing.T) {
	t.Parallel()
	s := newWorld(t, worldOptions{Prepare: func(w *world) error {
		return gatewayapi.Install(t.Context(), w.cluster, gatewayapi.Standard,
			"gatewayclasses", "gateways", "httproutes", "tcproutes", "referencegrants")
	}}).scene(t, "apps")
	s.apply(group(appsGroup, "ingress", 1))
	s.awaitCondition(&tsv1.ProxyGroup{}, appsGroup, tsv1.ConditionProxyGroupAvailable, true)
	s.sideBySide(5, parts{"psql": realPsql, "git": realGit, "S3": realS3, "gRPC": realGRPC, "names": realNames})
}

// runApp starts a Pod with further fields in its container, and a Service for it.
func (s *scene) runApp(name, container string) {
	s.eventually(func(context.Context) error {
		_, err := s.cluster.Kubectl(s.t.Context(), "get", "-n", s.ns, "serviceaccount/default")
		return err
	})
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %[1]s, labels: {app: %[1]s}}, spec: {containers: [{name: app, %s}]}}",
		name, container),
		fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %[1]s},
  spec: {selector: {app: %[1]s}, ports: [{port: 80, targetPort: %d}]}}`, name, realAppPort))
}

// listenAsApp is runApp for a server of the test's own.
func (s *scene) listenAsApp(name string) (ln net.Listener) {
	s.runApp(name, "image: lab-app")
	s.eventually(func(context.Context) error {
		pod, err := s.cluster.Agent.Network(s.ns, name)
		if err != nil {
			return err
		}
		return pod.Do(func() (err error) {
			ln, err = net.Listen("tcp", fmt.Sprint(":", realAppPort))
			return err
		})
	})
	s.t.Cleanup(func() { _ = ln.Close() })
	return ln
}

func (s *scene) randomFile(path string, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.Read(content)
	check(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(s.t, os.WriteFile(path, content, 0o644))
	return content
}

func realPsql(s *scene) {
	postgres, err := programs.Postgres.Path(s.t.Context())
	check(s.t, err)
	psql := must.Get(programs.Psql.Path(s.t.Context()))
	s.cluster.Agent.SetImage("postgres", node.Image{Program: postgres, User: 65532})
	s.runApp("db", fmt.Sprintf(`image: postgres, command: [/bin/sh, -ec, "%[1]s/initdb --no-sync -U app -D /tmp/db; `+
		`echo host all all all trust >>/tmp/db/pg_hba.conf; exec %[1]s/postgres -D /tmp/db -h 0.0.0.0 -k /tmp -p %d"]`,
		filepath.Dir(postgres), realAppPort))
	s.apply(tailnetService("db-service", fmt.Sprintf("selector: {app: db}, ports: [{port: 5432, targetPort: %d}]", realAppPort)),
		gatewayOf("db-route", "{name: sql, protocol: TCP, port: 5432}", on(appsGroup)),
		strings.Replace(routeOf("TCPRoute", "db", "db-route", toPort("db", 80)), "/v1alpha2", "/v1", 1))
	const rows = 100_000
	var table strings.Builder
	for i := range rows {
		fmt.Fprintln(&table, i)
	}
	for _, name := range []string{"db-service", "db-route"} {
		s.eventually(func(ctx context.Context) error {
			cmd := s.laptop.Command(ctx, psql, "-qAt", "host="+s.fqdn(name)+" user=app dbname=postgres connect_timeout=5",
				"-c", "create temp table t (n int)", "-c", "copy t from stdin", "-c", "select n from t order by n")
			cmd.Stdin = strings.NewReader(table.String())
			got, err := sandbox.Output(cmd)
			if err == nil && strings.TrimSpace(got) != strings.TrimSpace(table.String()) {
				s.t.Errorf("through %s, %d rows came back as %d bytes", name, rows, len(got))
			}
			return err
		})
	}
}

// realGit goes through an HTTPRoute for the Gateway's short name, whose filter names a framing header.
func realGit(s *scene) {
	dir := s.t.TempDir()
	git := func(args ...string) (string, error) {
		args = append([]string{"-C", dir, "-c", "user.name=a", "-c", "user.email=a@example.com"}, args...)
		cmd := s.laptop.Command(s.t.Context(), "git", args...)
		cmd.Env = append(cmd.Env, "GIT_SSL_CAINFO="+filepath.Join(dir, "trust.pem"))
		return sandbox.Output(cmd)
	}
	run := func(args ...string) {
		_, err := git(args...)
		check(s.t, err)
	}
	check(s.t, os.WriteFile(filepath.Join(dir, "trust.pem"), theLab.Trust(), 0o644))
	run("init", "--bare", "--initial-branch=main", "served.git")
	var chunked atomic.Bool
	httpBackend := &cgi.Handler{Path: must.Get(exec.LookPath("git")), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=a"}}
	ln := s.listenAsApp("git")
	go func() {
		_ = http.Serve(ln, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			chunked.CompareAndSwap(false, len(r.TransferEncoding) > 0)
			r.TransferEncoding = nil // Package cgi would refuse what git reads well.
			_ = http.NewResponseController(w).EnableFullDuplex()
			httpBackend.ServeHTTP(w, r)
		}))
	}()
	s.apply(gatewayOf("git", "{name: https, protocol: HTTPS, port: 443}", on(appsGroup)),
		routeOf("HTTPRoute", "git", "git", `hostnames: [git], rules: [{backendRefs: [{name: git, port: 80}],
  filters: [{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: Connection, value: close}]}}]}]`))
	url := s.url("git", "/served.git")
	s.awaitStatus(url+"/HEAD", http.StatusOK)
	s.awaitEvent(gatewayObject("HTTPRoute"), "git", `"Connection" is skipped`)

	run("init", "--initial-branch=main", "work")
	for i, version := range []string{"HTTP/1.1", "HTTP/2"} {
		chunked.Store(false)
		want, clone := s.randomFile(filepath.Join(dir, "work", "large"), 8<<20), fmt.Sprint("clone", i)
		run("-C", "work", "add", ".")
		run("-C", "work", "commit", "-m", version)
		run("-C", "work", "-c", "http.version="+version, "push", url, "main")
		run("-c", "http.version="+version, "clone", url, clone)
		if got := must.Get(os.ReadFile(filepath.Join(dir, clone, "large"))); string(got) != string(want) || !chunked.Load() {
			s.t.Errorf("over %s, the clone has %d bytes of %d, and chunked is %t", version, len(got), len(want), chunked.Load())
		}
	}
}

func realS3(s *scene) {
	rclone, err := programs.Rclone.Path(s.t.Context())
	check(s.t, err)
	s.cluster.Agent.SetImage("rclone", node.Image{Program: rclone, User: 65532})
	s.runApp("s3", fmt.Sprintf(`image: rclone, args: [serve, s3, /tmp, "--addr=:%d", "--auth-key=key,secret", --config=]`, realAppPort))
	s.apply(ingress("s3", toService("s3"), on(appsGroup)))
	run := func(more ...string) (string, error) {
		return s.laptop.Run(s.t.Context(), rclone, append([]string{"--config=", "--retries=1", "--low-level-retries=1",
			"--s3-provider=Other", "--s3-endpoint=" + s.url("s3", ""), "--s3-access-key-id=key", "--s3-secret-access-key=secret",
			"--s3-upload-cutoff=5M", "--s3-chunk-size=5M"}, more...)...)
	}
	s.eventually(func(context.Context) error {
		_, err := run("mkdir", ":s3:bucket")
		return err
	})
	if _, err := run("--s3-secret-access-key=wrong", "lsf", ":s3:bucket"); err == nil || !strings.Contains(err.Error(), "Signature") {
		s.t.Fatalf("the server does not check signatures: %v", err)
	}
	dir := s.t.TempDir()
	objects := map[string]int{"small": 10, "empty": 0, "in parts": 12 << 20, "a+b c/100% é&x=y?;,@~(1)!.txt": 10, "%2F/[a]|{b}^#": 10}
	for key, size := range objects {
		s.randomFile(filepath.Join(dir, key), size)
	}
	for _, version := range []string{"--s3-disable-http2=true", "--s3-disable-http2=false"} {
		for _, step := range [][]string{{"copy", dir, ":s3:bucket"}, {"check", "--download", dir, ":s3:bucket"}, {"delete", ":s3:bucket"}} {
			_, err := run(append(step, version)...)
			check(s.t, err)
		}
		if left, err := run("lsf", "-R", "--files-only", ":s3:bucket"); err != nil || strings.TrimSpace(left) != "" {
			s.t.Errorf("after the deletes, the bucket has %q: %v", left, err)
		}
	}
}

// echoThenFail answers each message of a stream with itself, and ends with a status and a trailer.
func echoThenFail(_ any, stream grpc.ServerStream) error {
	asked, _ := metadata.FromIncomingContext(stream.Context())
	stream.SetTrailer(metadata.MD{"echo-bin": asked["echo-bin"]})
	for {
		var message healthpb.HealthCheckRequest
		if stream.RecvMsg(&message) != nil || stream.SendMsg(&message) != nil {
			return grpcstatus.Error(codes.Aborted, "100% done")
		}
	}
}

func realGRPC(s *scene) {
	server, ln := grpc.NewServer(grpc.UnknownServiceHandler(echoThenFail)), s.listenAsApp("rpc")
	go func() { _ = server.Serve(ln) }()
	defer server.Stop()
	s.apply(ingress("rpc", toService("rpc"), on(appsGroup)))
	s.awaitIngressStatus("rpc", "rpc", 443)
	conn, err := grpc.NewClient("passthrough:///"+s.fqdn("rpc")+":443",
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: s.laptop.Roots})),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return s.laptop.DialContext(ctx, "tcp", address)
		}))
	check(s.t, err)
	defer func() { _ = conn.Close() }()
	// With no message, the answer is only trailers.
	for _, messages := range []int{0, 20} {
		s.eventually(func(ctx context.Context) error { return converse(ctx, conn, messages) })
	}

	s.eventually(func(ctx context.Context) error {
		if _, err := s.laptop.DialContext(ctx, "tcp", s.fqdn("rpc")+":80"); !errors.Is(err, syscall.ECONNREFUSED) {
			return fmt.Errorf("port 80, which is off, is not refused: %w", err)
		}
		return nil
	})
}

// converse waits for the echo of each message before it sends the next.
func converse(ctx context.Context, conn *grpc.ClientConn, messages int) error {
	const binary = "\x00\xff"
	stream, err := conn.NewStream(metadata.AppendToOutgoingContext(ctx, "echo-bin", binary),
		&grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Echo/Echo")
	if err != nil {
		return err
	}
	var got healthpb.HealthCheckRequest
	for i := range messages {
		sent := &healthpb.HealthCheckRequest{Service: strings.Repeat("x", i<<14)}
		if err := errors.Join(stream.SendMsg(sent), stream.RecvMsg(&got)); err != nil || got.GetService() != sent.GetService() {
			return fmt.Errorf("message %d came back with %d bytes: %w", i, len(got.GetService()), err)
		}
	}
	if err := stream.CloseSend(); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	end, trailer := grpcstatus.Convert(stream.RecvMsg(&got)), strings.Join(stream.Trailer()["echo-bin"], "")
	if end.Code() != codes.Aborted || end.Message() != "100% done" || trailer != binary {
		return fmt.Errorf("the stream ended with %v and the trailer %q", end, trailer)
	}
	return nil
}

// realNames follows an ExternalName, through the cluster's DNS, to a headless Service of another namespace.
func realNames(s *scene) {
	other := s.scene(s.t, "identity")
	other.apply(appPods("sso", 1),
		"{apiVersion: v1, kind: Service, metadata: {name: sso}, spec: {clusterIP: None, selector: {app: sso}, ports: [{port: 8080}]}}")
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: login},
  spec: {type: ExternalName, externalName: sso.identity.svc.cluster.local}}`,
		ingress("login", "defaultBackend: {service: {name: login, port: {number: 8080}}}", on(appsGroup)))
	s.awaitEvent(&networkingv1.Ingress{}, "login", "leads into namespace identity: have a ReferenceGrant")
	other.apply(`{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: apps},
  spec: {from: [{group: "", kind: Service, namespace: apps}], to: [{group: "", kind: Service}]}}`)
	s.awaitApp(s.url("login", "/"), "sso")
	other.kubectl("delete", "referencegrant", "apps")
	s.eventually(func(ctx context.Context) error {
		if _, err := s.fetch(ctx, s.url("login", "/")); err == nil {
			return errors.New("the backend is still served without its grant")
		}
		return nil
	})
}
