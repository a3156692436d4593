package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/installed"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/kube/sanitize"
	"github.com/towline-k8s/towline/internal/upstream/incluster"
)

// usualNamespace is where the docs install the operator.
const usualNamespace = "tailscale"

// errNotInstalled says that no namespace holds an installation.
var errNotInstalled = errors.New("found no installation of Towline in this cluster: check the context, or install the chart")

// clusterFlags are kubectl's connection flags.
type clusterFlags struct {
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

// addClusterFlags gives cmd all of kubectl's connection flags. Its help shows only the common ones.
func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := &clusterFlags{rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags, spelling := pflag.NewFlagSet("", pflag.ContinueOnError), clientcmd.RecommendedConfigOverrideFlags("")
	spelling.ClusterOverrideFlags.APIServer.ShortName = "s"
	spelling.CurrentContext.Description = "the kubeconfig context to use"
	spelling.ContextOverrideFlags.Namespace.Description = "the namespace to work in"
	clientcmd.BindOverrideFlags(&f.overrides, flags, spelling)
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != clientcmd.FlagContext && flag.Name != clientcmd.FlagNamespace
	})
	flags.StringVar(&f.rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "",
		"the kubeconfig `file`; kubectl's other connection flags, such as --as, work too")
	cmd.Flags().AddFlagSet(flags)
	completeFlag(cmd, clientcmd.FlagContext, f.contexts)
	completeFlag(cmd, clientcmd.FlagNamespace, f.namespaces)
	return f
}

// addOperatorNamespaceFlag is for commands whose -n is about users' objects.
func addOperatorNamespaceFlag(cmd *cobra.Command, namespace *string) {
	cmd.Flags().StringVar(namespace, "operator-namespace", "", "where Towline is installed, if that cannot be found")
}

func checkNamespace(given string) error {
	if len(validation.IsDNS1123Label(given)) > 0 {
		return fmt.Errorf("--namespace is %q: write up to 63 lower-case letters, digits and inner dashes", given)
	}
	return nil
}

// endOnSecondSignal lets an impatient user cut short a cleanup, or a request to a cluster that does not answer.
func endOnSecondSignal(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt, syscall.SIGTERM) })
}

// cluster is a connection to the user's cluster, without a cache.
type cluster struct {
	client.WithWatch
	config *rest.Config
	// namespace is that of -n, else the context's, else "default".
	namespace string
	// namespaceGiven is true if it came from -n.
	namespaceGiven bool
}

// connect reads the kubeconfig. It sends no request yet.
func (f *clusterFlags) connect() (*cluster, error) {
	if given := f.overrides.Context.Namespace; given != "" {
		if err := checkNamespace(given); err != nil {
			return nil, usageError{err}
		}
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(f.rules, &f.overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, usageError{errors.New("found no cluster: set KUBECONFIG, or pass --kubeconfig")}
	} else if err != nil {
		return nil, usageError{fmt.Errorf("reading the kubeconfig: %w", err)}
	}
	// The API server's own flow control is enough, and its warnings are about others' objects.
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	sanitize.Responses(config)
	c := &cluster{config: config}
	if c.namespace, c.namespaceGiven, err = loader.Namespace(); err != nil {
		return nil, usageError{fmt.Errorf("reading the kubeconfig: %w", err)}
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		tsv1.AddToScheme, towlinev1.AddToScheme, gatewayv1.Install)
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	if c.WithWatch, err = client.NewWithWatch(config, client.Options{Scheme: scheme}); err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	return c, nil
}

// operatorNamespace finds the installation, also when its operator is down or
// uninstalled. A namespace that the user named is returned as it is. For a user
// who may not search the cluster, it is the usual one.
func (c *cluster) operatorNamespace(ctx context.Context, named string) (string, error) {
	if named != "" {
		return named, nil
	}
	found, err := c.installations(ctx)
	switch {
	case apierrors.IsForbidden(err):
		return usualNamespace, nil
	case err != nil:
		return "", fmt.Errorf("looking for the operator: %w", err)
	case len(found) == 0:
		return "", errNotInstalled
	case len(found) > 1:
		return "", usageError{fmt.Errorf("the namespaces %s each hold an installation: name the operator's namespace", strings.Join(found, ", "))}
	}
	return found[0], nil
}

// installations lists the namespaces with our Deployment, or else with the ID that outlives it.
func (c *cluster) installations(ctx context.Context) (found []string, err error) {
	deployments, err := incluster.Operators(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, deployment := range deployments {
		if installed.IsTowline(&deployment) {
			found = append(found, deployment.Namespace)
		}
	}
	if len(found) > 0 {
		return found, nil
	}
	var ids metav1.PartialObjectMetadataList
	ids.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	if err := c.List(ctx, &ids, client.MatchingFields{"metadata.name": names.IDSecret}); err != nil {
		return nil, err
	}
	for _, id := range ids.Items {
		found = append(found, id.Namespace)
	}
	return found, nil
}
