// Package gatewayapi installs the Gateway API's CRDs in a lab cluster. They come from its Go
// module, and none is kept in the checkout.
package gatewayapi

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/towline-k8s/towline/lab"
	"github.com/towline-k8s/towline/lab/programs"
)

// Source is the module's directory. It must be given to lab.Main or lab.Enter by whatever calls Install.
var Source = programs.Source("gateway-api-source", ".", "sigs.k8s.io/gateway-api")

// Previous is the directory of the minor release before that of Source.
var Previous = programs.Source("gateway-api-previous", "lab/programs/gatewayapi", "sigs.k8s.io/gateway-api")

// Channel is one of the Gateway API's release channels.
type Channel string

// The channels.
const (
	Standard     Channel = "standard"
	Experimental Channel = "experimental"
)

// Install applies the CRDs of some resources, such as "tcproutes", or with none named all that the
// channel has in the group gateway.networking.k8s.io. It waits until they are established.
func Install(ctx context.Context, cluster *lab.Cluster, channel Channel, resources ...string) error {
	return InstallFrom(ctx, cluster, Source, channel, resources...)
}

// InstallFrom is Install for Source or Previous.
func InstallFrom(ctx context.Context, cluster *lab.Cluster, release programs.Program, channel Channel, resources ...string) error {
	paths, err := Files(ctx, release, channel, resources...)
	if err != nil {
		return err
	}
	var files []string
	for _, path := range paths {
		files = append(files, "--filename="+path)
	}
	if _, err := cluster.Kubectl(ctx, append([]string{"create", "--validate=false"}, files...)...); err != nil {
		return err
	}
	// `kubectl wait` fails on a CRD that has no conditions yet.
	return lab.Wait(ctx, lab.Patience, func(ctx context.Context) error {
		_, err := cluster.Kubectl(ctx, append([]string{"wait", "--for=condition=Established"}, files...)...)
		return err
	})
}

// Files gives the files of the CRDs that InstallFrom would apply.
func Files(ctx context.Context, release programs.Program, channel Channel, resources ...string) ([]string, error) {
	root, err := release.Path(ctx)
	if err != nil {
		return nil, err
	}
	if len(resources) == 0 {
		resources = []string{"*"}
	}
	var files []string
	for _, resource := range resources {
		paths, err := filepath.Glob(filepath.Join(root, "config", "crd", string(channel), "gateway.networking.k8s.io_"+resource+".yaml"))
		if err != nil || len(paths) == 0 {
			return nil, fmt.Errorf("the %s channel has no CRD for %q", channel, resource)
		}
		for _, path := range paths {
			// The admission policy beside the CRDs is no CRD, and would never be established.
			if !strings.Contains(filepath.Base(path), "_vap_") {
				files = append(files, path)
			}
		}
	}
	return files, nil
}
