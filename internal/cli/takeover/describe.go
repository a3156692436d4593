package takeover

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	towlinev1 "github.com/towline-k8s/towline/api/towline/v1alpha1"
	"github.com/towline-k8s/towline/internal/cli/check"
	"github.com/towline-k8s/towline/internal/cli/terminal"
	"github.com/towline-k8s/towline/internal/contract/names"
	"github.com/towline-k8s/towline/internal/contract/wire"
	"github.com/towline-k8s/towline/internal/render"
	"github.com/towline-k8s/towline/internal/tailnet"
	"github.com/towline-k8s/towline/internal/translate"
	"github.com/towline-k8s/towline/internal/upstream"
)

// The marks of the GitOps controllers, which would undo a switch.
const (
	annotationArgo = "argocd.argoproj.io/tracking-id"
	labelArgo      = "argocd.argoproj.io/instance"
	labelFluxHelm  = "helm.toolkit.fluxcd.io/name"
	labelFlux      = "kustomize.toolkit.fluxcd.io/name"
)

var parentKinds = map[string]towlinev1.SourceKind{
	names.ParentService: towlinev1.SourceService, names.ParentIngress: towlinev1.SourceIngress,
	names.ParentConnector:  towlinev1.SourceConnector,
	names.ParentProxyGroup: towlinev1.SourceProxyGroup, names.ParentPeerRelay: "PeerRelay", names.ParentRecorder: "Recorder",
}

func sourceOf(parent render.Parent) towlinev1.Source {
	return towlinev1.Source{Kind: parentKinds[parent.Type], Namespace: parent.Namespace, Name: parent.Name}
}

// planner sorts a situation into the sections of a plan.
type planner struct {
	situation
	adopted, differences, removed, notes, obstacles []string
	// left names the fleets that may keep upstream's Pods.
	left []string
}

func addf(lines *[]string, format string, args ...any) {
	*lines = append(*lines, fmt.Sprintf(format, args...))
}

// plan also names the fleets that may keep upstream's Pods.
func (s situation) plan() (*Plan, []string) {
	p := &planner{situation: s}
	plan := &Plan{Title: fmt.Sprintf("Towline takes over namespace %s from Tailscale's operator.", s.namespace)}
	plan.add(section{heading: "Installation", lines: p.installation()})
	p.checkOperators()
	if s.resumed {
		plan.Title = fmt.Sprintf("The takeover of namespace %s goes on from where it stopped.", s.namespace)
	} else {
		p.obstacles = append(p.obstacles, p.unknown...)
		p.checkRunning()
		p.describeLogs()
		p.describeFleets()
		p.describeSettings()
		p.describeBudgets()
		p.describeDebris()
	}
	plan.add(
		section{"Adopted, with their devices, addresses, names and certificates", terminal.OK, p.adopted, countKinds},
		section{"Will behave differently", terminal.Warning, p.differences, foldAlike},
		section{"Removed, because nothing asks for it", terminal.Warning, p.removed, nil},
		section{"Notes", terminal.Note, p.notes, nil},
	)
	plan.Obstacles = p.obstacles
	return plan, p.left
}

func (p *planner) installation() (lines []string) {
	if old := p.running; !p.resumed {
		origin := "no Helm release, so the values come from its Deployment"
		if old.release != nil {
			origin = fmt.Sprintf("Helm release %s, revision %d", old.release.Name, old.release.Version)
		}
		addf(&lines, "from  %s (%s)", old.container().Image, origin)
	}
	addf(&lines, "to    %s (Helm release %s)", p.rendered.image(), p.release)
	stored, wanted := wire.InstallID(&p.storedID), cmp.Or(p.rendered.settings.Fleets.OperatorID, p.operatorID)
	if id := cmp.Or(stored, wanted); id != "" {
		addf(&lines, "id    %s, under which this cluster owns Tailscale Services", id)
	}
	if !p.resumed && stored != "" && wanted != "" && stored != wanted {
		addf(&p.notes, "the ID is that of an earlier install, so each Tailscale Service of %s gets a second owner: "+
			"unless that install still owns any, delete Secret %s first", wanted, names.IDSecret)
	}
	for _, value := range p.unknownValues {
		addf(&p.notes, "the value %s is dropped, as Towline's chart does not know it: correct or remove it wherever you keep the values", value)
	}
	for _, crd := range p.extraCRDs {
		addf(&p.notes, "installCRDs is off, but %s is missing and gets installed: add it to wherever you keep CRDs", crd.GetName())
	}
	return lines
}

func (p *planner) checkOperators() {
	for _, d := range p.operators {
		switch {
		case d.Namespace == p.namespace && d.Name == p.rendered.deployment.Name:
			p.notes = append(p.notes, gitOpsNotes(&d)...)
		case upstream.Active(&d):
			addf(&p.obstacles, "Tailscale's operator also runs in namespace %s, and Towline would wait for it: scale that one to 0", d.Namespace)
		case !isUpstream(&d):
			addf(&p.obstacles, "Towline is installed in namespace %s, and a cluster has room for one: uninstall that one", d.Namespace)
		}
	}
	for _, object := range p.foreign {
		addf(&p.obstacles, "%s: set the value that leaves it out, such as installCRDs=false", object)
	}
	if p.releaseInUse {
		addf(&p.obstacles, "the Helm release %s holds something else: choose another name with --release", p.release)
	}
	if proxy := p.rendered.settings.APIProxy; proxy.Mode != "" {
		p.obstacles = append(p.obstacles, throughProxy(p.apiServer, proxy.Hostname)...)
	}
}

func gitOpsNotes(d *appsv1.Deployment) []string {
	manager := "Flux"
	if d.Annotations[annotationArgo] != "" || d.Labels[labelArgo] != "" {
		manager = "Argo CD"
	} else if d.Labels[labelFlux] == "" && d.Labels[labelFluxHelm] == "" {
		return nil
	}
	return []string{manager + " manages the operator and would undo this: suspend it first, and follow docs/migrate/takeover.md"}
}

// throughProxy gives an obstacle if the connection would end with the operator that it is about to stop.
func throughProxy(apiServer, hostname string) []string {
	if address, err := url.Parse(apiServer); err != nil || tailnet.FirstLabel(address.Hostname()) != hostname {
		return nil
	}
	return []string{"this kubeconfig reaches the cluster through the operator's own API server proxy, which is about to stop: " +
		"use a context that does not"}
}

func (p *planner) checkRunning() {
	if len(p.running.container().EnvFrom) > 0 {
		addf(&p.obstacles, "the operator takes variables from envFrom, for which no Helm value stands: move them into its env")
	}
	for _, lost := range p.running.losses() {
		addf(&p.differences, "the operator's %s is dropped, as no Helm value stands for it", lost)
	}
	for _, value := range p.running.ignoredOverrides() {
		addf(&p.notes, "the value %s is dropped, as Tailscale's chart ignored it and Towline's would rename the operator: "+
			"remove it wherever you keep the values", value)
	}
	if p.running.credentialsMayBeClosed() {
		addf(&p.notes, "the operator no longer runs as root: let any user read the files of oauthSecretVolume, "+
			"or set operatorConfig.podSecurityContext.fsGroup to their group")
	}
	if record := p.running.elsewhere; record != "" {
		addf(&p.obstacles,
			"the old Helm release is stored in %s, so it would keep the CRDs, and uninstalling it would delete them with every group's devices: "+
				"change the chart of that release, as docs/migrate/takeover.md describes for Flux", record)
	} else if p.running.release == nil {
		addf(&p.notes, "never delete the manifest that installed Tailscale's operator: it also lists the CRDs, and perhaps the namespace")
	}
	if id := p.rendered.settings.Fleets.OperatorID; p.operatorID == "" && id == "" && len(p.install.Fleets) > 0 {
		addf(&p.obstacles, "Secret %s holds no device, so the operator's ID is unknown: restore it, or give the ID with --set operatorID=...",
			p.rendered.settings.UpstreamSecret)
	}
}

func (p *planner) describeLogs() {
	switch ours, uploads := p.rendered.settings, upstream.UploadsLogs(p.children); {
	case ours.InheritsLogUpload && upstream.KeepsLogUpload(&p.storedID, p.children):
		addf(&p.notes, "proxies go on sending their logs to Tailscale, as a tailnet with network flow logs requires: "+
			"to stop that, pass --set logUpload=false")
	case uploads && !ours.Fleets.LogUpload:
		addf(&p.differences, "proxies stop sending their logs to Tailscale, and a tailnet with network flow logs would take them offline: "+
			"for that, set logUpload to true, and no TS_NO_LOGS_NO_SUPPORT")
	}
}

func (p *planner) describeFleets() {
	// served are the objects that have traffic to lose.
	served := sets.New[string]()
	for _, f := range p.install.Fleets {
		source := sourceOf(f.Parent)
		switch {
		case f.Set == nil:
		case f.Object == nil:
			addf(&p.removed, "StatefulSet %s, whose %s is gone (by the sweep, after some hours)", f.Name, source)
			p.left = append(p.left, f.Name)
		case f.Object.GetDeletionTimestamp() != nil:
			addf(&p.removed, "StatefulSet %s and its devices, whose %s is being deleted", f.Name, source)
		case source.Namespace != "" && upstream.GroupOf(f.Object) != "":
			addf(&p.removed, "StatefulSet %s and its device %s, once ProxyGroup %s serves %s",
				f.Name, deviceNames(f), upstream.GroupOf(f.Object), source)
			p.left = append(p.left, f.Name)
		default:
			p.describeFleet(f)
			for _, source := range append(f.Served, source) {
				served.Insert(source.String())
				p.checkServed(f, source)
			}
		}
	}
	for _, f := range p.report.Findings {
		switch {
		case f.Closes() && served.Has(f.Object):
			addf(&p.obstacles, "%s would close: %s", f.Object, f.Message)
		case f.Level == translate.Error && served.Has(f.Object):
		default:
			addf(&p.differences, "%s: %s", f.Object, f.Message)
		}
	}
	if len(p.adopted) > 0 {
		addf(&p.notes, "each Pod is replaced once: a group's replicas one at a time, and a lone proxy with a gap of some seconds")
	}
}

// checkServed finds what would keep Towline from serving an object that upstream serves.
func (p *planner) checkServed(f *upstream.Fleet, source towlinev1.Source) {
	before := len(p.obstacles)
	if !p.rendered.settings.Fleets.Watches(source.Namespace) {
		addf(&p.obstacles, "%s is in a namespace that Towline would not watch: add it to watchNamespaces", source)
	}
	for _, finding := range p.report.Findings {
		if finding.Level == translate.Error && !finding.Closes() && finding.Object == source.String() {
			addf(&p.obstacles, "Towline would refuse %s, and so leave StatefulSet %s as it is: %s", source, f.Name, finding.Message)
		}
	}
	serves := slices.ContainsFunc(p.report.Served, func(s check.Served) bool { return s.Object == source.String() })
	switch {
	case len(p.obstacles) > before:
		p.left = append(p.left, f.Name)
	case !serves && source.Namespace != "":
		addf(&p.obstacles, "with these values %s does not ask to be exposed, so Towline would delete its device or address: "+
			"check the object, ingressClass.name, and OPERATOR_DEFAULT_LOAD_BALANCER in operatorConfig.extraEnv", source)
	}
}

func deviceNames(f *upstream.Fleet) string {
	var list []string
	for _, device := range f.Devices {
		list = append(list, fmt.Sprintf("%s (%s)", cmp.Or(device.FQDN, device.Hostname, "device"), device.ID))
	}
	return cmp.Or(strings.Join(list, ", "), "(not logged in)")
}

func (p *planner) describeFleet(f *upstream.Fleet) {
	source := sourceOf(f.Parent)
	addf(&p.adopted, "%s: %s", source, deviceNames(f))
	for _, served := range f.Served {
		addf(&p.adopted, "  %s", served)
	}
	if f.Parent.Type == names.ParentRecorder {
		addf(&p.notes, "%s keeps its Pods, and so its recordings, until its spec changes", source)
	}
	for _, device := range f.Devices {
		name, want := cmp.Or(tailnet.FirstLabel(device.FQDN), device.ID), strings.Join(device.EditedTags, ",")
		switch have, known := p.deviceTags[device.ID]; {
		case want == "", sets.New(have...).Equal(sets.New(device.EditedTags...)):
		case known:
			addf(&p.differences, "%s: device %s is retagged from %s to %s; Tailscale's operator ignored that edit",
				source, name, strings.Join(have, ","), want)
		default:
			addf(&p.differences, "%s: device %s gets the tags %s, if it has others; Tailscale's operator ignores edits of tags", source, name, want)
		}
	}
}

func (p *planner) describeSettings() {
	for _, obj := range p.settings {
		switch obj := obj.(type) {
		case *tsv1.DNSConfig:
			if obj.Status.Nameserver != nil {
				addf(&p.adopted, "DNSConfig %s: the nameserver at %s", obj.Name, obj.Status.Nameserver.IP)
			}
			if image := obj.Spec.Nameserver.Image; image != nil {
				p.checkImage("DNSConfig "+obj.Name, image.Repo)
			}
		case *tsv1.ProxyClass:
			if set := obj.Spec.StatefulSet; set != nil && set.Pod != nil && set.Pod.TailscaleContainer != nil {
				p.checkImage("ProxyClass "+obj.Name, set.Pod.TailscaleContainer.Image)
			}
		}
	}
}

// checkImage objects to a copy of Tailscale's image under a name that Towline cannot recognise.
func (p *planner) checkImage(object, image string) {
	if image != "" && !names.IsUpstreamImage(image) && !strings.Contains(image, "towline") {
		addf(&p.obstacles, "%s names the image %s, which would be started as Towline's: remove the field", object, image)
	}
}

func (p *planner) describeBudgets() {
	for i := range p.budgets.Items {
		if budget := &p.budgets.Items[i]; !render.IsBudget(budget) {
			addf(&p.notes, "PodDisruptionBudget %s stays, and Towline makes none for the Pods that it selects", budget.Name)
		}
	}
}

func (p *planner) describeDebris() {
	for _, stray := range p.install.StrayNames {
		what := "this cluster's share in Tailscale Service svc:" + stray.Name
		if stray.Certificate != nil {
			what += ", and the certificate in Secret " + stray.Certificate.Name
		}
		p.removed = append(p.removed, what)
	}
	for _, parent := range p.install.StrayEgress {
		addf(&p.removed, "the ClusterIP Service that was made for %s", sourceOf(parent))
	}
	for _, part := range p.install.StrayParts {
		if !upstream.IsCertificateRole(part) {
			addf(&p.removed, "NodePort Service %s", part.GetName())
		}
	}
	var stuck []string
	for parent, obj := range p.install.Parents {
		if obj.GetDeletionTimestamp() != nil && upstream.Provisioned(obj) {
			addf(&stuck, "the finalizer that holds %s in deletion", sourceOf(parent))
		}
	}
	slices.Sort(stuck)
	p.removed = append(p.removed, stuck...)
}
