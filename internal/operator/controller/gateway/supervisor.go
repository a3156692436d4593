// Package gateway runs the Gateway API's controllers for as long as its CRDs
// are installed. Package source keeps each Gateway's Exposure. This one finds
// what a Gateway leads to, and reports on classes, routes and policies.
//
// Its rights are optional, so the chart grants them, and no RBAC marker.
package gateway

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/source"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	// settleTime lets the CRDs of one manifest arrive together.
	settleTime = 500 * time.Millisecond
	retryTime  = 10 * time.Second
)

// Config is what the controllers need from the install.
type Config struct {
	// ClassName is the GatewayClass to provide. Empty means none.
	ClassName string
	// ClassOwner is the chart's ClusterRole for the operator.
	ClassOwner string
	// Cache confines and trims what is cached of users' objects.
	Cache cache.Options
	// UserSecrets has the metadata of users' Secrets. It is nil if the install may not read them.
	UserSecrets cache.Cache
	Fleets      *fleet.Manager
	Gateways    source.Gateways
	Unwritten   *kube.Unwritten
}

// supervisor starts the controllers afresh whenever the installed kinds
// change, since a running cache can neither gain nor lose one cleanly.
type supervisor struct {
	Config
	// host is the operator's manager.
	host    ctrl.Manager
	changed chan struct{}

	installed installation
	// stop ends the running controllers and waits for them. ended closes if they end by themselves.
	stop  func()
	ended <-chan struct{}
}

// Setup has mgr run the controllers while it leads.
func Setup(mgr ctrl.Manager, config Config) error {
	return mgr.Add(&supervisor{Config: config, host: mgr, changed: make(chan struct{}, 1), stop: func() {}})
}

// Start follows the CRDs until ctx ends. Trouble with them never stops the rest of the operator.
func (s *supervisor) Start(ctx context.Context) error {
	if err := s.watchCRDs(ctx); err != nil && ctx.Err() == nil {
		return fmt.Errorf("watching CRDs: %w", err)
	}
	defer func() { s.stop() }()
	for ctx.Err() == nil {
		var retry <-chan time.Time
		if err := s.sync(ctx); err != nil && ctx.Err() == nil {
			s.host.GetLogger().Error(err, "cannot follow the Gateway API's CRDs")
			retry = time.After(s.Fleets.Scale.Of(retryTime))
		}
		select {
		case <-ctx.Done():
		case <-retry:
		case <-s.changed:
			_ = wait.Sleep(ctx, settleTime) // The loop sees that ctx has ended.
		case <-s.ended:
			s.halt()
			_ = wait.Sleep(ctx, s.Fleets.Scale.Of(retryTime))
		}
	}
	return nil
}

func (s *supervisor) watchCRDs(ctx context.Context) error {
	informer, err := s.host.GetCache().GetInformer(ctx, metadataOf("apiextensions.k8s.io/v1", "CustomResourceDefinition"))
	if err != nil {
		return err
	}
	notify := func(obj any) {
		if name, err := toolscache.DeletionHandlingObjectToName(obj); err == nil && strings.HasSuffix(name.Name, "."+gatewayv1.GroupName) {
			select {
			case s.changed <- struct{}{}:
			default:
			}
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: notify, UpdateFunc: func(_, obj any) { notify(obj) }, DeleteFunc: notify,
	})
	return err
}

// sync makes the running controllers those for the kinds that are installed now.
func (s *supervisor) sync(ctx context.Context) error {
	found, hasGatewayCRD, err := discover(ctx, s.host.GetAPIReader())
	if err != nil || s.ended != nil && maps.Equal(found, s.installed) {
		return err
	}
	s.halt()
	if !hasGatewayCRD {
		return s.Gateways.RetireAll(ctx)
	}
	if !found.serves(api.KindGateway) {
		return nil
	}
	mgr, err := s.newSession(found)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	s.installed, s.ended, s.stop = found, ended, func() { cancel(); <-ended }
	s.host.GetLogger().Info("serving the Gateway API", "kinds", found.String())
	go func() {
		defer close(ended)
		if err := mgr.Start(ctx); err != nil && ctx.Err() == nil {
			s.host.GetLogger().Error(err, "the Gateway API's controllers stopped, and will start again")
		}
	}()
	return nil
}

func (s *supervisor) halt() {
	s.stop()
	s.stop, s.ended = func() {}, nil
}

func metadataOf(apiVersion string, kind api.Kind) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: string(kind)}}
}
