package restapi

import (
	"cmp"
	"net/netip"

	"github.com/towline-k8s/towline/lab/control/model"
)

// serviceBody is [model.ServiceSpec] with the API's field names.
type serviceBody struct {
	Name        string            `json:"name"`
	DisplayName string            `json:"displayName,omitempty"`
	Comment     string            `json:"comment,omitempty"`
	Addrs       []netip.Addr      `json:"addrs"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Ports       []string          `json:"ports"`
	Tags        []string          `json:"tags,omitempty"`
}

type hostReply struct {
	StableNodeID  string              `json:"stableNodeID"`
	ApprovalLevel model.ApprovalLevel `json:"approvalLevel"`
	Configured    string              `json:"configured"`
}

type approvalBody struct {
	Approved     bool `json:"approved"`
	AutoApproved bool `json:"autoApproved"`
}

func (a *api) routeServices() {
	// The documentation uses one spelling and the Go client the other.
	for _, services := range []string{tailnetRoot + "/services", tailnetRoot + "/vip-services"} {
		service := services + "/{name}"
		approved := service + "/device/{id}/approved"
		a.route("GET "+services, a.listServices, ScopeServices)
		a.route("GET "+service, a.getService, ScopeServices)
		a.route("PUT "+service, withBody(a.putService), ScopeServices)
		a.route("DELETE "+service, a.deleteService, ScopeServices)
		a.route("GET "+service+"/devices", a.listHosts, ScopeServices, ScopeDevices)
		a.route("GET "+approved, a.getApproval, ScopeServices, ScopeDevices)
		a.route("POST "+approved, withBody(a.setApproval), ScopeServices, ScopeDevices)
	}
}

func (a *api) listServices(request) (any, error) {
	services := []serviceBody{}
	for _, s := range a.tailnet.Services() {
		services = append(services, serviceBody(s.ServiceSpec))
	}
	return struct {
		Services []serviceBody `json:"vipServices"`
	}{services}, nil
}

func (a *api) getService(r request) (any, error) {
	s, err := a.tailnet.Service(r.PathValue("name"))
	return serviceBody(s.ServiceSpec), err
}

func (a *api) putService(r request, body serviceBody) (any, error) {
	if err := a.checkTags(r.caller, body.Tags); err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	body.Name = cmp.Or(body.Name, name)
	s, err := a.tailnet.PutServiceAt(name, model.ServiceSpec(body))
	return serviceBody(s.ServiceSpec), err
}

func (a *api) deleteService(r request) (any, error) {
	return nil, a.tailnet.DeleteService(r.PathValue("name"))
}

func (a *api) listHosts(r request) (any, error) {
	s, err := a.tailnet.Service(r.PathValue("name"))
	hosts := []hostReply{}
	for _, h := range s.Hosts {
		configured := "ready"
		if !h.Configured {
			configured = "needs-configuration"
		}
		hosts = append(hosts, hostReply{h.DeviceID, h.Approval, configured})
	}
	return struct {
		Hosts []hostReply `json:"hosts"`
	}{hosts}, err
}

func (a *api) getApproval(r request) (any, error) {
	level, err := a.tailnet.HostApproval(r.PathValue("name"), r.PathValue("id"))
	return approvalBody{Approved: level != model.NotApproved, AutoApproved: level == model.ApprovedAuto}, err
}

func (a *api) setApproval(r request, body approvalBody) (any, error) {
	if err := a.tailnet.ApproveHost(r.PathValue("name"), r.PathValue("id"), body.Approved); err != nil {
		return nil, err
	}
	return a.getApproval(r)
}
