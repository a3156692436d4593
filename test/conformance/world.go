package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/gatewayapi"
	"github.com/towline-k8s/towline/lab/headscale"
	"github.com/towline-k8s/towline/lab/node"
	"github.com/towline-k8s/towline/lab/sandbox"
)

// groupName is the ProxyGroup of the mode "group".
const groupName = "conformance"

var headscaleRange = netip.MustParsePrefix("100.100.0.0/24")

// controlPlane says how the client and the operator join a tailnet.
type controlPlane struct {
	client lab.ClientOptions
	values []string
	close  func() error
}

// runPlane installs Towline for one control plane, and runs the suite on a client of that tailnet.
func runPlane(ctx context.Context, l *lab.Lab, name string, o options) (err error) {
	plane := controlPlane{close: func() error { return nil }}
	if name == planeHeadscale {
		if plane, err = startHeadscale(ctx); err != nil {
			return err
		}
	}
	defer func() { err = errors.Join(err, plane.close()) }()

	var cluster *lab.Cluster
	var client *lab.Client
	var starting errgroup.Group
	starting.Go(func() (err error) {
		client, err = l.NewClient(ctx, plane.client)
		return err
	})
	starting.Go(func() (err error) {
		cluster, err = startCluster(ctx, l, plane, o)
		return err
	})
	if err := starting.Wait(); err != nil {
		return err
	}
	server, stop, err := relayAPI(cluster, client)
	if err != nil {
		return err
	}
	defer stop()
	if err := runOn(ctx, client, suiteRun{options: o, Plane: name, Server: server}); err != nil {
		cluster.Dump()
		return fmt.Errorf("%w; the cluster's logs are in %s", err, cluster.LogDir())
	}
	return nil
}

func startHeadscale(ctx context.Context) (controlPlane, error) {
	server, err := headscale.Start(ctx, headscale.Options{
		Addr: lab.HubIPv4, Log: filepath.Join(sandbox.RunDir(), "headscale.log"),
		AutoApprove: map[netip.Prefix][]string{headscaleRange: {"tag:k8s"}},
	})
	if err != nil {
		return controlPlane{}, err
	}
	key, err := server.AuthKey(ctx)
	if err != nil {
		return controlPlane{}, errors.Join(err, server.Close())
	}
	return controlPlane{
		client: lab.ClientOptions{LoginServer: server.URL, AuthKey: key, Trust: server.CA},
		values: []string{
			fmt.Sprintf("{controlPlane: headscale, loginServer: %q, headscale: {apiKey: %q, ca: %q, addressRange: %s, dns: {zone: "+
				"k8s.example.com}}}",
				server.URL, server.APIKey, server.CA, headscaleRange),
			// Headscale spends a bcrypt on every API call, so the lab's usual pace of polling swamps a small machine.
			`operatorConfig: {extraEnv: [{name: TOWLINE_WAIT_SCALE, value: "0.25"}]}`,
		},
		close: server.Close,
	}, nil
}

func startCluster(ctx context.Context, l *lab.Lab, plane controlPlane, o options) (*lab.Cluster, error) {
	backend, backendErr := echo.Path(ctx)
	self, selfErr := os.Executable()
	if err := cmp.Or(backendErr, selfErr); err != nil {
		return nil, err
	}
	cluster, err := l.NewCluster(ctx, lab.ClusterOptions{Images: map[string]node.Image{
		"echo-basic": {Program: backend},
		"coredns":    {Program: self, Env: []string{roleVariable + "=" + roleNameserver}},
	}})
	if err != nil {
		return nil, err
	}
	if err := gatewayapi.Install(ctx, cluster, gatewayapi.Channel(o.Channel)); err != nil {
		return nil, err
	}
	if err := cluster.Install(ctx, plane.values...); err != nil || o.Mode != modeGroup {
		return cluster, err
	}
	return cluster, cluster.Apply(ctx,
		"{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: "+groupName+"}, spec: {type: ingress, replicas: 1}}")
}

// runOn runs the suite on the client. Its progress goes to the terminal, and its own output to a file.
func runOn(ctx context.Context, client *lab.Client, r suiteRun) error {
	self, selfErr := os.Executable()
	source, sourceErr := suiteSource.Path(ctx)
	if err := cmp.Or(selfErr, sourceErr); err != nil {
		return err
	}
	r.Source = source
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(sandbox.RunDir(), "suite-"+r.Plane+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := client.Command(ctx, self, string(encoded))
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, roleVariable+"="+roleSuite), log, os.Stdout
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the suite failed, and its output is in %s: %w", log.Name(), err)
	}
	return nil
}
