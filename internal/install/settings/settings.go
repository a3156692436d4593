// Package settings reads and checks the operator's variables, for the operator
// and for the commands that look at one from outside.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/install"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/wait"
)

const (
	namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// Settings is the operator's configuration, which the chart passes as variables.
type Settings struct {
	Fleets   install.Config
	Defaults translate.Defaults
	APIProxy install.APIProxy
	Pool     install.Pool

	// ServiceQuota is how many Services the operator's own tailnet may have, or 0 for no warning.
	ServiceQuota int
	// SweepInterval is 0 when nothing is to be swept.
	SweepInterval time.Duration

	LogLevel slog.Level
	// ProfileAddress is where Go profiles are served. Empty means nowhere.
	ProfileAddress string
	// MetricsAddress, ProbeAddress and LeaderElection have no variable. A test that
	// runs the operator in its own process turns them off.
	MetricsAddress, ProbeAddress string
	LeaderElection               bool
	// LoginServer is both control URL and API base. Empty means Tailscale's.
	LoginServer string
	// ClientID selects workload identity; otherwise the two files are read.
	ClientID, ClientIDFile, ClientSecretFile string
	// Deployment and ClusterRole name the operator's own.
	Deployment, ClusterRole string
	// ServiceAccount is the operator's own, for which Tailnets' identity tokens are requested.
	ServiceAccount string
	// Headscale is set when LoginServer is one. Its key is read from APIKeyFile.
	Headscale  *headscale.Config
	APIKeyFile string
	// UpstreamSecret is where Tailscale's operator kept its own device.
	UpstreamSecret string
	// InheritsLogUpload is true if no variable decides Fleets.LogUpload, so that an install that was taken over does.
	InheritsLogUpload bool
	ReadTLSSecrets    bool
	// GatewayClass names the class that the operator provides, if any.
	GatewayClass string
}

// environment reads variables and collects what is wrong with them.
type environment struct {
	getenv func(string) string
	faults []error
}

func (env *environment) defaults() translate.Defaults {
	return translate.Defaults{
		IngressClass:        env.text("OPERATOR_INGRESS_CLASS_NAME", "tailscale"),
		Tags:                env.tags("PROXY_TAGS", "tag:k8s"),
		OperatorTags:        env.tags("OPERATOR_INITIAL_TAGS", "tag:k8s-operator"),
		ProxyClass:          env.text("PROXY_DEFAULT_CLASS", ""),
		DefaultLoadBalancer: env.flag("OPERATOR_DEFAULT_LOAD_BALANCER", false),
	}
}

// Read reads and checks the variables. An empty one counts as unset.
func Read(getenv func(string) string) (Settings, error) {
	env := &environment{getenv: getenv}
	s := Settings{
		Defaults: env.defaults(),
		Fleets: install.Config{
			OperatorID:           env.text("OPERATOR_ID", ""),
			AccessLog:            env.flag("OPERATOR_ACCESS_LOG", false),
			ShareACMEAccount:     env.flag("OPERATOR_SHARED_ACME_ACCOUNT_KEY", false),
			ACMEDirectory:        env.url("TOWLINE_ACME_DIRECTORY_URL", install.LetsEncrypt),
			ACMEStagingDirectory: env.url("TOWLINE_ACME_STAGING_DIRECTORY_URL", install.LetsEncryptStaging),
		},
		ProfileAddress:   env.text("OPERATOR_PPROF_ADDRESS", ""),
		MetricsAddress:   ":8080",
		ProbeAddress:     ":8081",
		LeaderElection:   true,
		LoginServer:      env.url("OPERATOR_LOGIN_SERVER", ""),
		ClientID:         env.text("CLIENT_ID", ""),
		ClientIDFile:     env.text("CLIENT_ID_FILE", ""),
		ClientSecretFile: env.text("CLIENT_SECRET_FILE", ""),
		Deployment:       env.text("OPERATOR_NAME", "operator"),
		ClusterRole:      env.text("OPERATOR_NAME", "tailscale-operator"),
		ServiceAccount:   env.text("OPERATOR_SERVICE_ACCOUNT_NAME", "operator"),
		SweepInterval:    env.duration("OPERATOR_SWEEP_INTERVAL", 10*time.Minute),
		UpstreamSecret:   env.text("OPERATOR_SECRET", "operator"),
		ReadTLSSecrets:   env.flag("OPERATOR_READ_TLS_SECRETS", false),
	}
	if level := env.text("OPERATOR_LOGGING", "info"); level == "debug" || level == "dev" {
		s.LogLevel = slog.LevelDebug
	} else if level != "info" {
		env.fail("OPERATOR_LOGGING is %q: use info, debug or dev", level)
	}
	if tags := env.tags("OPERATOR_OWNER_TAG", ""); len(tags) > 1 {
		env.fail("OPERATOR_OWNER_TAG has %d tags: give one", len(tags))
	} else if len(tags) == 1 {
		s.Fleets.OwnerTag = tags[0]
	}
	if slices.Contains(s.Defaults.Tags, s.Fleets.OwnerTag) {
		env.fail("OPERATOR_OWNER_TAG %q is also in PROXY_TAGS: it proves that a device is this install's, so give it a tag of its own",
			s.Fleets.OwnerTag)
	}
	if env.controlPlane(&s); s.Headscale == nil && s.ClientID == "" && (s.ClientIDFile == "" || s.ClientSecretFile == "") {
		env.fail("no credential: set CLIENT_ID_FILE and CLIENT_SECRET_FILE for an OAuth client, or CLIENT_ID for workload identity")
	}
	if !env.flag("TS_NO_LOGS_NO_SUPPORT", false) {
		s.Fleets.LogUpload, s.InheritsLogUpload = env.flag("OPERATOR_LOG_UPLOAD", false), env.text("OPERATOR_LOG_UPLOAD", "") == ""
	}
	var err error
	if s.ServiceQuota, err = tailnet.ParseQuota(env.text("OPERATOR_SERVICE_QUOTA", "")); err != nil {
		env.fail("OPERATOR_SERVICE_QUOTA %v", err)
	}
	env.install(&s.Fleets)
	env.tenancy(&s)
	env.gatewayAPI(&s)
	env.pool(&s)
	s.Defaults.SingleSignOn = env.singleSignOn(s.Defaults.Tags)
	s.APIProxy = env.apiProxy(s)
	return s, errors.Join(env.faults...)
}

func (env *environment) install(config *install.Config) {
	config.PriorityClass = env.text("PROXY_PRIORITY_CLASS_NAME", "")
	config.PullSecrets = strings.Fields(strings.ReplaceAll(env.text("PROXY_IMAGE_PULL_SECRETS", ""), ",", " "))
	if config.Image = env.text("PROXY_IMAGE", ""); config.Image == "" || names.IsUpstreamImage(config.Image) {
		env.fail("PROXY_IMAGE is %q: set it to a Towline image, usually the operator's own", config.Image)
	}
	if config.Namespace = env.text("OPERATOR_NAMESPACE", ""); config.Namespace == "" {
		own, err := os.ReadFile(namespaceFile)
		if err != nil {
			env.fail("outside a Pod, set OPERATOR_NAMESPACE to the namespace for the proxies")
		}
		config.Namespace = strings.TrimSpace(string(own))
	}
	var err error
	batch := env.text("PROXY_UPGRADE_BATCH", "3")
	if config.UpgradeBatch, err = strconv.Atoi(batch); err != nil || config.UpgradeBatch < 1 {
		env.fail("PROXY_UPGRADE_BATCH is %q: give a number of fleets, 1 or more", batch)
	}
	if err := yaml.UnmarshalStrict([]byte(env.text("NAMESERVER_RESOURCES", "")), &config.NameserverResources); err != nil {
		env.fail("NAMESERVER_RESOURCES (the Helm value nameserverConfig.resources) must hold requests and limits, as in a container: %w", err)
	}
	config.Scale, err = wait.Parse(env.text(wait.Env, ""))
	env.faults = append(env.faults, err)
}

func (env *environment) fail(format string, args ...any) {
	env.faults = append(env.faults, fmt.Errorf(format, args...))
}

func (env *environment) text(name, fallback string) string {
	return cmp.Or(strings.TrimSpace(env.getenv(name)), fallback)
}

func (env *environment) flag(name string, fallback bool) bool {
	text := env.text(name, strconv.FormatBool(fallback))
	on, err := strconv.ParseBool(text)
	if err != nil {
		env.fail("%s is %q: use true or false", name, text)
	}
	return on
}

func (env *environment) duration(name string, fallback time.Duration) time.Duration {
	text := env.text(name, fallback.String())
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		env.fail("%s is %q: write it like 10m, or 0s for never", name, text)
	}
	return d
}

func (env *environment) tags(name, fallback string) []string {
	text := env.text(name, fallback)
	if text == "" {
		return nil
	}
	tags, err := translate.ParseTags(text)
	if err != nil {
		env.fail("%s: %w", name, err)
	}
	return tags
}

func (env *environment) url(name, fallback string) string {
	text := strings.TrimRight(env.text(name, fallback), "/")
	if u, err := url.Parse(text); text != "" && (err != nil || u.Host == "" || (u.Scheme != "https" && u.Scheme != "http")) {
		env.fail("%s is not a URL: write it as https://host[:port]", name)
	}
	return text
}
