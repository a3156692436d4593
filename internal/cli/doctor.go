package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"
	"k8s.io/client-go/kubernetes"

	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/doctor"
	"github.com/towline-k8s/towline/internal/cli/status"
	"github.com/towline-k8s/towline/internal/cli/terminal"
)

type doctorFlags struct {
	*clusterFlags
	operatorNamespace, bundle string
	smoke                     bool
	smokeOptions              doctor.SmokeOptions
	allNamespaces, problems   bool
	output                    *terminal.Output
	question                  doctor.Question
	headers                   []string
	policy                    string
}

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [KIND/NAME | URL]",
		Short: "Try the path of traffic, and find what is broken and its fix",
		Long: `Check a Service, Ingress, Gateway, route, Connector or ProxyGroup, then try the
path of its traffic: from this machine to the proxy, and from there to the Pods.
A URL narrows that to one request. Without an object it examines everything.
To try tags it makes an auth key, and deletes it at once.

The exit code is 0 when nothing is broken, 1 when something is or the caller of
--from is not known to get through, and 2 for a wrong call.`,
		Example: `  towline doctor -A --problems
  towline doctor -n shop httproute/api
  towline doctor https://web.example.ts.net/admin --from alice@example.com
  towline doctor -n shop ingress/web --policy
  towline doctor --bundle report.tar.gz
  towline doctor --smoke`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completion(f.objects),
		RunE:              f.run,
	}
	f.clusterFlags = addClusterFlags(cmd)
	addOperatorNamespaceFlag(cmd, &f.operatorNamespace)
	flags := cmd.Flags()
	f.output = terminal.AddOutputFlag(cmd, "text")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	flags.BoolVar(&f.problems, "problems", false, "show only what is wrong")
	flags.StringVar(&f.question.From, "from", "",
		"ask whether this `caller` gets through: a login, a tag, a device, an address or "+doctor.Internet)
	flags.StringVarP(&f.question.Method, "method", "X", "", "with a URL: the request's `method`; only GET and HEAD are ever sent")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "with a URL: a `header` of the request, as 'Name: value'")
	flags.StringVar(&f.policy, "policy", "", "print the tailnet policy that is needed; a `form` is tailscale or headscale")
	flags.Lookup("policy").NoOptDefVal = string(doctor.InUse)
	flags.StringVar(&f.bundle, "bundle", "", "also write a redacted .tar.gz `file` for a bug report")
	flags.BoolVar(&f.smoke, "smoke", false,
		"expose a throw-away app, reach it and remove it; it runs in the namespace of -n, else the operator's")
	flags.StringVar(&f.smokeOptions.ProxyGroup, "proxy-group", "", "with --smoke: serve the app from this ProxyGroup")
	flags.BoolVar(&f.smokeOptions.HTTPS, "https", false, "with --smoke: expose the app by an Ingress, which orders a certificate")
	flags.DurationVar(&f.smokeOptions.Timeout, "timeout", 3*time.Minute, "with --smoke: how long the app may take to answer")
	for _, other := range []string{"smoke", "from", "bundle", "problems"} {
		cmd.MarkFlagsMutuallyExclusive("policy", other)
	}
	return cmd
}

// parse gives the object that the arguments name, or nil.
func (f *doctorFlags) parse(cmd *cobra.Command, args []string) (*doctor.Target, error) {
	switch {
	case !f.smoke && slices.ContainsFunc([]string{"proxy-group", "https", "timeout"}, cmd.Flags().Changed):
		return nil, errors.New("--proxy-group, --https and --timeout are about the throw-away app: add --smoke")
	case f.smokeOptions.Timeout <= 0:
		return nil, errors.New("--timeout must be positive, such as 3m")
	case f.smoke && len(args) > 0:
		return nil, errors.New("--smoke examines an app of its own: leave out the object")
	case cmd.Flags().Changed("policy") && !slices.Contains(doctor.Dialects, doctor.Dialect(f.policy)):
		return nil, fmt.Errorf("--policy is %q: write --policy, --policy=tailscale or --policy=headscale", f.policy)
	case cmd.Flags().Changed("from") && (len(args) == 0 || f.question.From == ""):
		return nil, errors.New("--from takes a caller, and needs a URL or an object to ask about")
	case strings.HasPrefix(f.question.From, "group:"), strings.HasPrefix(f.question.From, "autogroup:"):
		return nil, errors.New("--from: devices are not told about groups, so name one of its members")
	case len(args) == 0:
		return nil, f.parseRequest(nil)
	}
	target, err := doctor.ParseTarget(args)
	if err != nil {
		return nil, err
	}
	return &target, f.parseRequest(target.URL)
}

// parseRequest completes the question.
func (f *doctorFlags) parseRequest(address *url.URL) error {
	q := &f.question
	q.URL, q.Method, q.Header = address, strings.ToUpper(q.Method), http.Header{}
	if address == nil && len(q.Method)+len(f.headers) > 0 {
		return errors.New("--method and --header are about a request: give its URL")
	}
	for i, line := range f.headers {
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("--header number %d is not valid: write it as 'Name: value'", i+1) // It may hold a secret.
		}
		q.Header.Add(name, strings.TrimSpace(value))
	}
	return nil
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) error {
	target, err := f.parse(cmd, args)
	if err != nil {
		return usageError{err}
	}
	if _, err := os.Lstat(f.bundle); err == nil {
		return usageError{fmt.Errorf("--bundle: %s exists already: remove it, or name another file", f.bundle)}
	}
	ctx := cmd.Context()
	defer endOnSecondSignal(ctx)()
	c, err := f.connect()
	if err != nil {
		return err
	}
	clients, err := kubernetes.NewForConfig(c.config)
	if err != nil {
		return fmt.Errorf("connecting to the cluster: %w", err)
	}
	d, err := f.open(ctx, c, doctor.Cluster{Client: c, Pods: clients.CoreV1()}, target == nil || target.URL != nil)
	if err != nil {
		return err
	}
	var only *towlinev1.Source
	if target != nil {
		source, err := d.Find(*target)
		if only = &source; err != nil {
			return usageError{err}
		}
	}

	if f.policy != "" {
		return f.printPolicy(cmd, d, only)
	}
	return f.report(cmd, d, only, clients)
}

func (f *doctorFlags) printPolicy(cmd *cobra.Command, d *doctor.Doctor, only *towlinev1.Source) error {
	policy, err := d.Policy(cmd.Context(), only, doctor.Dialect(f.policy))
	if err != nil {
		return err
	}
	if !f.output.JSON {
		_, err = fmt.Fprint(cmd.OutOrStdout(), terminal.PrintableLines(policy.String()))
		return err
	}
	for _, note := range policy.Notes {
		terminal.New(cmd.ErrOrStderr()).Say(terminal.Note, note)
	}
	return terminal.WriteJSON(cmd.OutOrStdout(), policy)
}

func (f *doctorFlags) report(cmd *cobra.Command, d *doctor.Doctor, only *towlinev1.Source, clients kubernetes.Interface) error {
	ctx, out := cmd.Context(), terminal.New(cmd.OutOrStdout())
	report := &doctor.Report{Out: out, ProblemsOnly: f.problems}
	if f.output.JSON {
		report.Out, out = nil, terminal.New(cmd.ErrOrStderr())
	}
	if f.examine(ctx, d, only, report); ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if report.Conclude(); f.output.JSON {
		if err := terminal.WriteJSON(cmd.OutOrStdout(), report.Document()); err != nil {
			return err
		}
	}
	if f.bundle != "" {
		texts := map[string]string{"doctor.txt": report.Transcript(), "version.txt": versions(clients)}
		if err := f.writeBundle(ctx, d, only, texts); err != nil {
			return fmt.Errorf("writing the bundle: %w", err)
		}
		out.Prose("", "Wrote "+f.bundle+". It has no secrets, but it has names and addresses: read it before you share it.")
	}
	if report.Failed() {
		return errReported
	}
	return out.Err()
}

// open reads the namespace of -n or the context. With -A it reads all of them, and for everything it does if the user may.
func (f *doctorFlags) open(ctx context.Context, c *cluster, access doctor.Cluster, everything bool) (*doctor.Doctor, error) {
	installed, err := c.operatorNamespace(ctx, f.operatorNamespace)
	if err != nil && !errors.Is(err, errNotInstalled) {
		return nil, err
	}
	scope := status.Scope{Namespace: c.namespace, OperatorNamespace: cmp.Or(installed, usualNamespace)}
	if f.allNamespaces {
		scope.Namespace = ""
	} else if everything && !c.namespaceGiven {
		if d, err := doctor.New(ctx, access, status.Scope{OperatorNamespace: scope.OperatorNamespace}); err != nil || !d.Snapshot().Blind() {
			return d, err
		}
	}
	d, err := doctor.New(ctx, access, scope)
	if err == nil && d.Snapshot().Blind() {
		return nil, blindError(scope)
	}
	return d, err
}

func (f *doctorFlags) examine(ctx context.Context, d *doctor.Doctor, only *towlinev1.Source, report *doctor.Report) {
	switch {
	case !d.Installation(ctx, report):
	case f.smoke:
		options := f.smokeOptions
		options.Namespace = cmp.Or(f.overrides.Context.Namespace, d.Snapshot().OperatorNamespace)
		d.Smoke(ctx, options, report)
	case only != nil:
		d.Object(ctx, *only, f.question, report)
	default:
		d.Everything(ctx, report)
	}
}

func (f *doctorFlags) writeBundle(ctx context.Context, d *doctor.Doctor, only *towlinev1.Source, texts map[string]string) error {
	file, err := os.OpenFile(f.bundle, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(d.Bundle(ctx, file, only, texts), file.Close()); err != nil {
		return errors.Join(err, os.Remove(f.bundle))
	}
	return nil
}

func versions(clients kubernetes.Interface) string {
	info, _ := debug.ReadBuildInfo()
	text := describeBuild(version, cmp.Or(info, &debug.BuildInfo{}))
	if server, err := clients.Discovery().ServerVersion(); err == nil {
		text += "Kubernetes " + server.GitVersion + "\n"
	}
	return text
}

// objects lists what doctor can be asked about, for the shell.
func (f *doctorFlags) objects(ctx context.Context) (refs []string) {
	c, err := f.connect()
	if err != nil {
		return nil
	}
	installed, _ := c.operatorNamespace(ctx, f.operatorNamespace) // Users' objects can be listed without it.
	snapshot, err := status.Read(ctx, c, status.Scope{Namespace: c.namespace, OperatorNamespace: cmp.Or(installed, usualNamespace)})
	if err != nil {
		return nil
	}
	for _, row := range snapshot.Rows() {
		refs = append(refs, row.Ref())
	}
	for _, group := range snapshot.Groups() {
		refs = append(refs, "proxygroup/"+group.Name)
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}

func smokeAppCommand() *cobra.Command {
	return &cobra.Command{
		Use:    doctor.AppCommand + " TEXT",
		Short:  "Answer every HTTP request with a text; doctor --smoke runs this in a Pod",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			go doctor.LookUp(cmd.Context(), cmd.OutOrStdout(), strings.Fields(os.Getenv(doctor.LookUpEnv)))
			return doctor.ServeApp(cmd.Context(), args[0])
		},
	}
}
