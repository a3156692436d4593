// Package nameserver answers Pods' queries for tailnet names, from the records
// that the operator keeps in a ConfigMap. It is authoritative and never recurses.
package nameserver

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/towline-k8s/towline/internal/contract/wire"
)

// ConfigMaps is the part of a namespace's ConfigMap client that is used.
type ConfigMaps interface {
	List(context.Context, metav1.ListOptions) (*corev1.ConfigMapList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Server answers from its last good records. The zero Server has none.
type Server struct {
	zone atomic.Pointer[zone]
}

// Follow keeps the records up to date until ctx ends. It returns once it has
// read them, so that a new Pod never denies a name that exists.
func (s *Server) Follow(ctx context.Context, configMaps ConfigMaps) error {
	selector := fields.OneTermEqualSelector("metadata.name", wire.RecordsConfigMap).String()
	load := func(obj any) {
		if cm, ok := obj.(*corev1.ConfigMap); ok {
			s.load(logr.FromContextOrDiscard(ctx), cm.Data[wire.RecordsKey])
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &corev1.ConfigMap{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
				o.FieldSelector = selector
				return configMaps.List(ctx, o)
			},
			WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
				o.FieldSelector = selector
				return configMaps.Watch(ctx, o)
			},
		},
		// A deleted ConfigMap is about to be made again, so its records stay.
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: load, UpdateFunc: func(_, obj any) { load(obj) }},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return fmt.Errorf("reading ConfigMap %s: %w", wire.RecordsConfigMap, ctx.Err())
	}
	return nil
}

func (s *Server) load(log logr.Logger, text string) {
	z, err := parseZone(text)
	if err != nil {
		log.Error(err, "Ignoring bad records")
	}
	if z != nil {
		s.zone.Store(&z)
		log.Info("Loaded records")
	}
}

// ServeDNS implements dns.Handler.
func (s *Server) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := ptr.Deref(s.zone.Load(), nil).answer(query)
	if _, udp := w.RemoteAddr().(*net.UDPAddr); udp {
		size := dns.MinMsgSize
		if edns := query.IsEdns0(); edns != nil {
			size = min(int(edns.UDPSize()), maxUDP)
		}
		reply.Truncate(size)
	}
	_ = w.WriteMsg(reply) // the client asks again
}

// Serve answers on both sockets until ctx ends, and then closes them.
func (s *Server) Serve(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	group, running := errgroup.WithContext(ctx)
	for _, server := range []*dns.Server{{PacketConn: udp, Handler: s}, {Listener: tcp, Handler: s}} {
		group.Go(server.ActivateAndServe)
	}
	<-running.Done()
	_, _ = udp.Close(), tcp.Close()
	if err := group.Wait(); ctx.Err() == nil {
		return fmt.Errorf("serving DNS: %w", err)
	}
	return nil
}
