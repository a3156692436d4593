// Package operator wires the controllers into one process.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/ca"
	"github.com/towline-k8s/towline/internal/fleet"
	"github.com/towline-k8s/towline/internal/install/connect"
	"github.com/towline-k8s/towline/internal/install/settings"
	"github.com/towline-k8s/towline/internal/kube"
	"github.com/towline-k8s/towline/internal/operator/controller/acmesigner"
	"github.com/towline-k8s/towline/internal/operator/controller/adopt"
	"github.com/towline-k8s/towline/internal/operator/controller/apiproxy"
	"github.com/towline-k8s/towline/internal/operator/controller/authority"
	"github.com/towline-k8s/towline/internal/operator/controller/certaccess"
	"github.com/towline-k8s/towline/internal/operator/controller/evacuate"
	"github.com/towline-k8s/towline/internal/operator/controller/exposure"
	"github.com/towline-k8s/towline/internal/operator/controller/failover"
	"github.com/towline-k8s/towline/internal/operator/controller/gateway"
	"github.com/towline-k8s/towline/internal/operator/controller/grouppolicy"
	"github.com/towline-k8s/towline/internal/operator/controller/oidcclient"
	"github.com/towline-k8s/towline/internal/operator/controller/peerrelay"
	"github.com/towline-k8s/towline/internal/operator/controller/podservices"
	"github.com/towline-k8s/towline/internal/operator/controller/pool"
	"github.com/towline-k8s/towline/internal/operator/controller/proxyclass"
	"github.com/towline-k8s/towline/internal/operator/controller/proxygroup"
	"github.com/towline-k8s/towline/internal/operator/controller/recorder"
	"github.com/towline-k8s/towline/internal/operator/controller/records"
	"github.com/towline-k8s/towline/internal/operator/controller/rollout"
	"github.com/towline-k8s/towline/internal/operator/controller/source"
	"github.com/towline-k8s/towline/internal/operator/controller/sweep"
	"github.com/towline-k8s/towline/internal/operator/controller/tailnets"
	"github.com/towline-k8s/towline/internal/operator/controller/wide"
)

// Run runs the operator until ctx ends or it loses the lead.
func Run(ctx context.Context, config *rest.Config, s settings.Settings) error {
	limitGarbage()
	// The Guard waits before the manager exists, which would take the probes' port.
	guard := &adopt.Guard{
		Namespace: s.Fleets.Namespace, Deployment: s.Deployment, UpstreamSecret: s.UpstreamSecret,
		Scale: s.Fleets.Scale, ProbeAddress: s.ProbeAddress,
	}
	var err error
	if guard.Client, err = client.New(config, client.Options{}); err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	defer guard.Yield(ctx)
	unreadable, err := setAsideUnreadable(ctx, config, &s)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	if err := guard.Await(ctx); ctx.Err() != nil {
		return nil //nolint:nilerr // Being told to stop is no failure.
	} else if err != nil {
		return err
	}
	mgr, err := newManager(ctx, config, s)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	direct, err := client.New(config, client.Options{HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return err
	}
	if err := loadID(ctx, direct, &s); err != nil {
		return err
	}
	guard.UpstreamSecret = s.UpstreamSecret
	account, err := acmesigner.LoadAccount(ctx, direct, s.Fleets.Namespace)
	switch {
	case apierrors.IsInvalid(err):
		mgr.GetLogger().Error(err, "each standalone proxy makes an ACME account of its own, until the Secret is no longer immutable")
	case err != nil:
		return err
	default:
		s.Fleets.ACMEAccount = account.PublicKey
	}
	if err := adopt.Run(ctx, direct, s.Fleets); err != nil {
		return err
	}
	if err := errors.Join(addControllers(ctx, mgr, s, account), mgr.Add(guard), mgr.Add(unreadable)); err != nil {
		return fmt.Errorf("starting the controllers: %w", err)
	}
	mgr.GetLogger().Info("starting", "id", s.Fleets.OperatorID, "namespace", s.Fleets.Namespace, "logUpload", s.Fleets.LogUpload)
	return mgr.Start(ctx)
}

func newManager(ctx context.Context, config *rest.Config, s settings.Settings) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme),
		tsv1.AddToScheme(scheme), towlinev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	lease, err := newLease(config, s.Fleets.Namespace)
	if err != nil {
		return nil, err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                              scheme,
		MapperProvider:                      mapperWithKinds(ctx, scheme),
		Cache:                               cacheOptions(s.Fleets.Namespace, s.Fleets.Watched),
		NewClient:                           newClient,
		LeaderElection:                      s.LeaderElection,
		LeaderElectionID:                    leaseName,
		LeaderElectionResourceLockInterface: lease,
		LeaderElectionReleaseOnCancel:       true,
		PprofBindAddress:                    s.ProfileAddress,
		HealthProbeBindAddress:              s.ProbeAddress,
		Metrics:                             metricsserver.Options{BindAddress: s.MetricsAddress},
	})
	if err != nil {
		return nil, err
	}
	// A standby is ready too: its cache is warm, so it can take over at once.
	synced := func(req *http.Request) error {
		if !mgr.GetCache().WaitForCacheSync(req.Context()) {
			return errors.New("the cache has not synced")
		}
		return nil
	}
	if err := errors.Join(mgr.AddHealthzCheck("alive", healthz.Ping), mgr.AddReadyzCheck("cache", synced)); err != nil {
		return nil, err
	}
	return withRecall(ctx, mgr)
}

func newClient(config *rest.Config, options client.Options) (client.Client, error) {
	c, err := client.New(config, options)
	if err != nil {
		return nil, err
	}
	return kube.SkipSuperseded(c), nil
}

func addControllers(ctx context.Context, mgr ctrl.Manager, s settings.Settings, account *acmesigner.Account) error {
	own, err := connect.Own(s)
	if err != nil {
		return err
	}
	further := connect.Connector{Client: mgr.GetClient(), Account: s.Fleets.Key(s.ServiceAccount), Scale: s.Fleets.Scale}
	registry := tailnets.NewRegistry(mgr.GetClient(), s.Fleets.Namespace, s.Fleets.Scale, own, further.Connect)
	var userSecrets cache.Cache
	if s.ReadTLSSecrets {
		if userSecrets, err = userCache(mgr, s.Fleets.Watched, trimUserSecret); err != nil {
			return err
		}
	}
	userSets, err := userCache(mgr, s.Fleets.Watched, trimUserSet)
	if err != nil {
		return err
	}
	s.Fleets.IPv6 = podsHaveIPv6()
	c, live := client.WithFieldOwner(mgr.GetClient(), kube.FieldManager), mgr.GetAPIReader()
	upgrades := rollout.New(c, s.Fleets)
	fleets := fleet.New(c, live, s.Fleets, registry.Get, upgrades)
	sharedPods := pool.New(c, live, fleets, s.Pool)
	keeper := ca.NewKeeper(mgr.GetClient(), live, fleets.Namespace, fleets.Devices.HostedDomains)
	egresses, err := addEgress(ctx, mgr, fleets)
	paths := wide.New(c, fleets, egresses)
	verdicts, unwritten := &source.Verdicts{}, kube.NewUnwritten()
	gateways, sourcesErr := source.Setup(ctx, mgr, fleets, egresses, s.Defaults, verdicts, unwritten)
	err = errors.Join(
		err,
		sourcesErr,
		registry.Setup(ctx, mgr),
		fleets.AddIndexes(ctx, mgr.GetFieldIndexer()),
		certaccess.Setup(mgr, fleets.Reader, s.Fleets.Namespace),
		acmesigner.Setup(mgr, fleets, account),
		upgrades.Setup(ctx, mgr, metrics.Registry),
		evacuate.Setup(ctx, mgr, fleets),
		failover.Setup(mgr, fleets),
		sweep.Setup(mgr, fleets, s.SweepInterval),
		proxyclass.Setup(mgr, s.Fleets.Namespace),
		records.Setup(ctx, mgr, fleets),
		podservices.Setup(ctx, mgr, userSets, fleets.Poll()),
		peerrelay.Setup(ctx, mgr, fleets, s.Defaults.Tags),
		metrics.Registry.Register(exposure.NewCollector(mgr.GetClient(), mgr.Elected(), verdicts.All)),
		grouppolicy.Setup(mgr, grouppolicy.Config{
			Operator:            "system:serviceaccount:" + s.Fleets.Namespace + ":" + s.ServiceAccount,
			DefaultLoadBalancer: s.Defaults.DefaultLoadBalancer,
		}),
		proxygroup.Setup(ctx, mgr, fleets, s.Defaults),
		recorder.Setup(mgr, fleets),
		oidcclient.Setup(mgr, &fleets.Config, s.Defaults, keeper),
		apiproxy.Setup(mgr, fleets, s.APIProxy),
		sharedPods.Setup(ctx, mgr),
		authority.Setup(mgr, keeper, fleets.Namespace, fleets.Poll()),
		paths.Setup(ctx, mgr),
		exposure.Setup(ctx, mgr, fleets, sharedPods, keeper, egresses, paths, userSecrets, unwritten),
	)
	if err != nil || !s.Fleets.GatewayAPI {
		return err
	}
	return gateway.Setup(mgr, gateway.Config{
		ClassName: s.GatewayClass, ClassOwner: s.ClusterRole, UserSecrets: userSecrets, Fleets: fleets,
		Gateways: gateways, Unwritten: unwritten,
		Cache: cache.Options{DefaultNamespaces: cacheNamespaces(s.Fleets.Watched), DefaultTransform: trim},
	})
}
