package evacuate

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/towline-k8s/towline/internal/kube"
)

const (
	// kubeletPort is where a machine is probed. It need not listen: a refusal is an answer.
	kubeletPort  = "10250"
	probeTimeout = 3 * time.Second
	// controls is how many ready nodes are tried, to show that a probe can get through.
	controls = 3
)

// dialer opens a connection, as net.Dialer does.
type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// silent reports whether a lost node's machine fails to answer where a ready one's does.
// With many nodes lost it says nothing, as the fault may lie between them and the operator.
func (dial dialer) silent(ctx context.Context, lost *corev1.Node, all []corev1.Node) bool {
	var ready []*corev1.Node
	for i := range all {
		if kube.NodeReady(&all[i]) && len(internalAddresses(&all[i])) > 0 {
			ready = append(ready, &all[i])
		}
	}
	if manyLost(all) || len(internalAddresses(lost)) == 0 || dial.answers(ctx, lost) {
		return false
	}
	return slices.ContainsFunc(ready[:min(controls, len(ready))], func(node *corev1.Node) bool { return dial.answers(ctx, node) })
}

// manyLost reports whether more than one node is lost, and more than a third of all.
func manyLost(all []corev1.Node) bool {
	lost := 0
	for i := range all {
		if kube.NodeLost(&all[i]) {
			lost++
		}
	}
	return lost > max(1, len(all)/3)
}

func (dial dialer) answers(ctx context.Context, node *corev1.Node) bool {
	return slices.ContainsFunc(internalAddresses(node), func(address string) bool {
		return dial.reaches(ctx, net.JoinHostPort(address, kubeletPort))
	})
}

func (dial dialer) reaches(ctx context.Context, address string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := dial(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close() // Nothing was sent.
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}

func internalAddresses(node *corev1.Node) (addresses []string) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			addresses = append(addresses, address.Address)
		}
	}
	return addresses
}
