package translate

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
)

const (
	nginxPrefix = "nginx.ingress.kubernetes.io/"
	maxURL      = 2048
	urlAdvice   = "name a Service, as in http://oauth2-proxy.auth.svc:4180/oauth2/auth"
)

// authKeys are the annotations that describe one authenticator.
type authKeys struct{ url, signIn, headers string }

var (
	ownAuth   = authKeys{names.AnnotationAuthURL, names.AnnotationAuthSignIn, names.AnnotationAuthResponseHeaders}
	nginxAuth = authKeys{nginxPrefix + "auth-url", nginxPrefix + "auth-signin", nginxPrefix + "auth-response-headers"}

	// serviceHost matches a Service's name in cluster DNS, and captures its name, namespace and cluster domain.
	serviceHost = regexp.MustCompile(`^([a-z][a-z0-9-]*)(?:\.([a-z0-9-]+)(?:\.svc(?:\.([a-z0-9.-]+))?)?)?$`)
	printable   = regexp.MustCompile(`^[!-~]+$`)
	// signInStart keeps a caller's path from choosing where a redirect leads.
	signInStart = regexp.MustCompile(`^((https?|\$scheme|\$pass_access_scheme)://[^/?#]+([/?]|$)|/[^/\\$])`)
	variable    = regexp.MustCompile(`\$\w*`)
)

// usesNginxAuth reports whether an object has ingress-nginx's authenticator, and has not waived it.
func usesNginxAuth(obj metav1.Object) bool {
	return !meansOff(obj.GetAnnotations()[nginxAuth.url]) && !waives(obj, nginxAuth.url)
}

// isHonoured reports whether another controller's annotation has its effect here.
func isHonoured(obj metav1.Object, key string) bool {
	return (key == nginxAuth.url || key == nginxAuth.signIn || key == nginxAuth.headers) && usesNginxAuth(obj)
}

func authKeysOf(obj metav1.Object) (all []authKeys) {
	if _, set := obj.GetAnnotations()[ownAuth.url]; set {
		all = append(all, ownAuth)
	}
	if usesNginxAuth(obj) {
		all = append(all, nginxAuth)
	}
	return all
}

// readAuthenticators has read parse each annotation that is set, which closes the guard after an error.
func (r *report) readAuthenticators(guard *towlinev1.Guard, obj metav1.Object, read func(key string, parse func(string) error)) {
	var skip *towlinev1.Paths
	read(names.AnnotationAuthSkipPaths, into(&skip, parsePaths))
	used := authKeysOf(obj)
	for _, keys := range used {
		var found towlinev1.Authenticator
		read(keys.url, into(&found, func(text string) (towlinev1.Authenticator, error) { return parseAuthURL(text, obj.GetNamespace()) }))
		if strings.TrimSpace(obj.GetAnnotations()[keys.signIn]) != "" {
			read(keys.signIn, into(&found.SignIn, parseSignIn))
		}
		if strings.TrimSpace(obj.GetAnnotations()[keys.headers]) != "" {
			read(keys.headers, into(&found.Headers, parseHeaders))
		}
		if found.Skip = skip; found.URL != "" {
			guard.Authenticators = append(guard.Authenticators, found)
		}
	}
	for _, key := range []string{ownAuth.signIn, ownAuth.headers} {
		if obj.GetAnnotations()[key] != "" && !slices.Contains(used, ownAuth) {
			r.closeFor(guard, key, fmt.Errorf("there is no authenticator: add %s, or remove it", ownAuth.url))
		}
	}
}

// parseAuthURL gives an authenticator whose Backend only names a Service's port.
func parseAuthURL(text, namespace string) (towlinev1.Authenticator, error) {
	u, err := url.Parse(text)
	switch {
	case strings.Contains(text, "$"):
		return towlinev1.Authenticator{}, errors.New("it has a variable: " + urlAdvice + ", which gets the request's URL in X-Original-URL")
	case err != nil || len(text) > maxURL || !printable.MatchString(text) || u.User != nil || u.Scheme != "http" && u.Scheme != "https":
		// It is not quoted, as it may hold a password.
		return towlinev1.Authenticator{}, errors.New("it is not an http or https URL without a user: " + urlAdvice)
	}
	host := serviceHost.FindStringSubmatch(names.CanonicalDNS(u.Hostname()))
	if host == nil {
		return towlinev1.Authenticator{}, fmt.Errorf("%q is not the name of a Service: %s", clip(u.Hostname()), urlAdvice)
	}
	backend, usual := towlinev1.Backend{Service: host[1], Namespace: cmp.Or(host[2], namespace)}, "80"
	if u.Scheme == "https" {
		backend.Protocol, usual = towlinev1.BackendHTTPS, "443"
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), usual), 10, 16)
	if backend.Port = int32(port); err != nil || port == 0 {
		return towlinev1.Authenticator{}, fmt.Errorf("%q is not a port: use one of the Service's", clip(u.Port()))
	}
	return towlinev1.Authenticator{Backend: backend, URL: text}, nil
}

func parseSignIn(text string) (string, error) {
	if len(text) > maxURL || !printable.MatchString(text) || !signInStart.MatchString(text) || strings.Contains(text, "#") {
		return "", fmt.Errorf("%q is not a URL or a path without a fragment: write one such as https://$host/oauth2/start", clip(text))
	}
	known := wire.SignInVariables("", "", "", "", "")
	for _, name := range variable.FindAllString(text, -1) {
		if !slices.Contains(known, name) {
			return "", fmt.Errorf("the variable %q is unknown: use $scheme, $host, $http_host, $request_uri or $escaped_request_uri", clip(name))
		}
	}
	return text, nil
}

// AuthenticatorServices names the Services that an object's annotations name as authenticators.
func AuthenticatorServices(obj metav1.Object) (services []towlinev1.Backend) {
	for _, keys := range authKeysOf(obj) {
		if found, err := parseAuthURL(strings.TrimSpace(obj.GetAnnotations()[keys.url]), obj.GetNamespace()); err == nil {
			services = append(services, found.Backend)
		}
	}
	return services
}

// Reach is what one kind of object needs to reach an authenticator.
type Reach struct {
	// Permit says why the object may not refer to a Service, if it may not.
	Permit func(service types.NamespacedName) error
	// TLS, which may be nil, gives what a policy asks of connections to a Service's port.
	TLS func(*corev1.Service, corev1.ServicePort) (*towlinev1.BackendTLS, error)
}

// ResolveAuthenticators gives the authenticators in an object's guard their addresses. One that cannot be reached closes the guard.
func ResolveAuthenticators(guard *towlinev1.Guard, obj metav1.Object, c Cluster, reach Reach) []Finding {
	r := &report{}
	for i := range guard.Authenticators {
		a, key := &guard.Authenticators[i], nginxAuth.url
		if strings.TrimSpace(obj.GetAnnotations()[ownAuth.url]) == a.URL {
			key = ownAuth.url
		}
		if err := resolveAuthenticator(a, c, reach); err != nil {
			r.closeFor(guard, key, err)
		}
	}
	return r.findings
}

func resolveAuthenticator(a *towlinev1.Authenticator, c Cluster, reach Reach) error {
	named := types.NamespacedName{Namespace: a.Backend.Namespace, Name: a.Backend.Service}
	u, _ := url.Parse(a.URL) // parseAuthURL has read it.
	if domain := serviceHost.FindStringSubmatch(names.CanonicalDNS(u.Hostname()))[3]; domain != "" && domain != c.ClusterDomain() {
		return fmt.Errorf("%q is not under the cluster's domain %s: %s", clip(u.Hostname()), c.ClusterDomain(), urlAdvice)
	}
	if err := reach.Permit(named); err != nil {
		return err
	}
	ref := &networkingv1.IngressServiceBackend{Name: named.Name, Port: networkingv1.ServiceBackendPort{Number: a.Backend.Port}}
	found, err := resolveBackend(named.Namespace, networkingv1.IngressBackend{Service: ref}, c)
	if err != nil {
		return err
	}
	if reach.TLS != nil {
		svc := c.Service(named.Namespace, named.Name)
		port, _ := findPort(svc, ref.Port) // resolveBackend has found it.
		if found.TLS, err = reach.TLS(svc, port); err != nil {
			return err
		}
	}
	found.Namespace, found.Protocol = named.Namespace, a.Backend.Protocol
	a.Backend = found.Unbalanced()
	return nil
}

// ingressReach lets an Ingress refer to the Services that those of its namespace may lead to.
func ingressReach(ing *networkingv1.Ingress, c Cluster) Reach {
	return Reach{Permit: func(service types.NamespacedName) error {
		return newFence(c).checkOwners("it", ing.Namespace, []types.NamespacedName{service})
	}}
}
