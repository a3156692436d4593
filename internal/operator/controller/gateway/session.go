package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/source"
	api "github.com/towline-k8s/towline/internal/translate/gateway"
)

// maxParsed bounds how many certificates and bundles are remembered.
const maxParsed = 4096

// session is the controllers for one set of installed kinds.
type session struct {
	Config
	host      ctrl.Manager
	installed installation
	// client has the installed kinds, and the metadata of Namespaces and ConfigMaps.
	client client.Client
	events map[api.Kind]*kube.Events
	// parsed has what was found in Secrets and ConfigMaps, by their version.
	parsed *lru.Cache
}

// newSession gives a manager of its own for the installed kinds.
func (s *supervisor) newSession(installed installation) (ctrl.Manager, error) {
	scheme, mapper := installed.scheme()
	mgr, err := ctrl.NewManager(s.host.GetConfig(), ctrl.Options{
		Scheme:         scheme,
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return mapper, nil },
		Cache:          s.Cache,
		Logger:         s.host.GetLogger(),
		Metrics:        metricsserver.Options{BindAddress: "0"},
		// The sessions before this one used the same names.
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, fmt.Errorf("preparing the controllers: %w", err)
	}
	session := &session{
		Config: s.Config, host: s.host, installed: installed, client: mgr.GetClient(),
		events: map[api.Kind]*kube.Events{}, parsed: lru.New(maxParsed),
	}
	for kind := range installed {
		session.events[kind] = kube.NewEvents(kube.Recorder(mgr))
	}
	// A manager that starts with informers cannot be stopped until they have
	// synced, which one for a CRD that has just gone never does.
	return mgr, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := session.addIndexes(ctx, mgr.GetFieldIndexer()); err != nil {
			return err
		}
		return errors.Join(session.addGatewayController(mgr), session.addSetController(mgr), session.addClassController(mgr))
	}))
}

// reconcileGateway serves a Gateway, and then tells its ListenerSets, routes and policies where they stand.
func (s *session) reconcileGateway(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	translation, result, err := s.Gateways.Reconcile(ctx, req,
		source.GatewayAPI{Client: s.client, Events: s.events[api.KindGateway], View: s.view})
	if translation == nil {
		return result, err
	}
	gateway := api.Ref{Kind: api.KindGateway, Namespace: req.Namespace, Name: req.Name}
	reported := cmp.Or(s.reportSets(ctx, translation),
		s.reportRoutes(ctx, translation.Parents(gateway), translation.Routes), s.reportPolicies(ctx, gateway, translation.Policies))
	if err == nil && reported != nil {
		return kube.Result(ctx, 0, reported)
	}
	return result, err
}
