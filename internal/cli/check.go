package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/tailnet/headscale"
	"github.com/towline-k8s/towline/internal/translate"
)

type checkFlags struct {
	options                            check.Options
	tags, tenants                      string
	controlPlane, policy, operatorTags string
	strict                             bool
	output                             *terminal.Output
}

func checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check [FILE|DIR|-]...",
		Short: "Show what manifests will get, and what is wrong with them",
		Long: `Show the names and routes that manifests will get, and each finding with its file
and line. It needs no cluster. With "-", or no path, it reads standard input.

The exit code is 0 when nothing is an error, 1 when something is, and 2 for a wrong call.`,
		Example: "  towline check deploy/\n  helm template ./chart | towline check -n shop -\n  towline check --strict -o json deploy/",
		RunE: func(cmd *cobra.Command, paths []string) error {
			// There is nothing to clean up, and a read may wait forever.
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			report, err := f.run(paths, cmd.InOrStdin())
			if err != nil {
				return usageError{errors.New(terminal.Printable(err.Error()))}
			}
			if err := f.print(cmd.OutOrStdout(), report); err != nil {
				return fmt.Errorf("writing the report: %w", err)
			}
			if report.Fails(f.strict) {
				return errReported
			}
			return nil
		},
	}
	flags, defaults := cmd.Flags(), &f.options.Defaults
	f.output = terminal.AddOutputFlag(cmd, "text")
	flags.BoolVar(&f.strict, "strict", false, "also fail for a warning")
	flags.StringVarP(&f.options.Namespace, "namespace", "n", "default", "namespace of objects that name none")
	flags.StringVar(&f.options.Domain, "tailnet-domain", "", "the tailnet's MagicDNS suffix, such as example.ts.net")
	flags.StringVar(&defaults.IngressClass, "ingress-class", check.DefaultIngressClass, "the IngressClass that the operator serves")
	flags.StringVar(&f.options.GatewayClass, "gateway-class", check.DefaultGatewayClass, "the GatewayClass that the operator provides")
	flags.StringVar(&f.tags, "default-tags", "tag:k8s", "tags of objects that name none, separated by commas")
	flags.StringVar(&defaults.ProxyClass, "default-proxy-class", "", "ProxyClass of standalone proxies that name none")
	flags.BoolVar(&defaults.DefaultLoadBalancer, "default-load-balancer", false, "also serve LoadBalancer Services without a class")
	flags.IntVar(&f.options.ServiceQuota, "service-quota", tailnet.DefaultServiceQuota,
		"how many Tailscale Services a tailnet may have, or 0 for no warning")
	flags.StringVar(&f.tenants, "tenants", "", "`file` with what the Helm value tenants holds")
	flags.StringVar(&f.controlPlane, "control-plane", "tailscale",
		"tailscale, or headscale to apply its limits and its rules for tags and addresses")
	flags.StringVar(&f.policy, "policy", "", "`file` with Headscale's policy, whose tagOwners say which tags a namespace may use")
	flags.StringVar(&f.operatorTags, "operator-tags", "tag:k8s-operator", "the operator's tags in that policy, separated by commas")
	return cmd
}

func (f checkFlags) print(out io.Writer, report check.Report) error {
	if f.output.JSON {
		return terminal.WriteJSON(out, report.Document())
	}
	p := terminal.New(out)
	report.Print(p, f.strict)
	return p.Err()
}

func (f checkFlags) run(paths []string, stdin io.Reader) (check.Report, error) {
	options, err := f.parse()
	if err != nil {
		return check.Report{}, err
	}
	if len(paths) == 0 {
		if terminal.Is(stdin) {
			return check.Report{}, errors.New("nothing to check: name a file or a directory, or pipe manifests in")
		}
		paths = []string{"-"}
	}
	checker := check.New(options)
	for _, path := range paths {
		if path == "-" {
			err = checker.Add("<stdin>", stdin)
		} else {
			err = checker.AddPath(path)
		}
		if err != nil {
			return check.Report{}, err
		}
	}
	return checker.Finish(), nil
}

func (f checkFlags) parse() (check.Options, error) {
	options := f.options
	if err := checkNamespace(options.Namespace); err != nil {
		return options, err
	}
	if options.ServiceQuota < 0 {
		return options, fmt.Errorf("--service-quota is %d: give a number of Services, or 0 for no warning", options.ServiceQuota)
	}
	options.Domain = strings.ToLower(strings.Trim(options.Domain, "."))
	if options.Domain != "" && len(validation.IsDNS1123Subdomain(options.Domain)) > 0 {
		return options, fmt.Errorf("--tailnet-domain is %q: write a DNS name, such as example.ts.net", f.options.Domain)
	}
	var err error
	if options.Defaults.Tags, err = translate.ParseTags(f.tags); err != nil {
		return options, fmt.Errorf("--default-tags: %w", err)
	}
	if options.Defaults.OperatorTags, err = translate.ParseTags(f.operatorTags); err != nil {
		return options, fmt.Errorf("--operator-tags: %w", err)
	}
	if options.Headscale, err = f.headscale(); err != nil {
		return options, err
	}
	if f.tenants == "" {
		return options, nil
	}
	text, err := os.ReadFile(f.tenants)
	if err == nil {
		options.Defaults.Tenants, err = translate.ParseTenants(string(text))
	}
	if err != nil {
		return options, fmt.Errorf("--tenants: %w", err)
	}
	return options, nil
}

func (f checkFlags) headscale() (*check.Headscale, error) {
	switch {
	case f.controlPlane == "tailscale" && f.policy == "":
		return nil, nil
	case f.controlPlane == "tailscale":
		return nil, errors.New("--policy is for Headscale: add --control-plane headscale")
	case f.controlPlane != "headscale":
		return nil, fmt.Errorf("--control-plane is %q: write tailscale or headscale", f.controlPlane)
	case f.policy == "":
		return &check.Headscale{}, nil
	}
	var owners tailnet.TagOwners
	text, err := os.ReadFile(f.policy)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err == nil {
		owners, err = headscale.ParseTagOwners(text)
	}
	if err != nil {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	return &check.Headscale{TagOwners: owners}, nil
}
