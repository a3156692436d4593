package plan

import (
	"fmt"
	"strings"
)

// What every world has before a seed starts, and a plan may name.
const (
	Namespace    = "apps"
	IngressGroup = "shared-in"
	EgressGroup  = "shared-out"
	// TakenName is a Tailscale Service that someone else made.
	TakenName = "theirs"
)

// The tags that objects switch between.
const (
	UsualTag = "tag:k8s"
	OtherTag = "tag:prod"
)

// Kind is a sort of user's object.
type Kind string

// The kinds of object.
const (
	Ingress   Kind = "Ingress"
	Service   Kind = "Service"
	Egress    Kind = "egress Service"
	Connector Kind = "Connector"
	Group     Kind = "ProxyGroup"
	// Rival is a Service on a group that asks for TakenName, and must not get it.
	Rival Kind = "rival Service"
)

// Place says where an object is served.
type Place string

// The places. A Connector or a Group is Alone or Absent.
const (
	Absent Place = "absent"
	// Hidden exists, but asks nothing of the operator.
	Hidden  Place = "not exposed"
	Alone   Place = "standalone"
	Pooled  Place = "in the pool"
	Grouped Place = "on a group"
)

// Object is a user's object at one time. Its Name is in the name of all that is made for it.
type Object struct {
	Kind            Kind
	Namespace, Name string
	Place           Place
	// Group is set while it is Grouped.
	Group string
	// Alias ends its hostname.
	Alias string
	Tag   string
	// Replicas is set for a Connector and a Group.
	Replicas int
}

// Hostname is its name in the tailnet, or the stem of its replicas' names.
func (o Object) Hostname() string {
	switch o.Kind {
	case Rival:
		return TakenName
	case Group:
		return o.Name
	}
	return o.Name + "-" + o.Alias
}

// Served reports whether a proxy should run for it.
func (o Object) Served() bool { return o.Place != Absent && o.Place != Hidden && o.Kind != Rival }

// Shared reports whether it should have a Tailscale Service.
func (o Object) Shared() bool { return o.Place == Grouped && (o.Kind == Ingress || o.Kind == Service) }

// Devices names the devices that it should have.
func (o Object) Devices() (labels []string) {
	if o.Place != Alone && o.Place != Pooled {
		return nil
	}
	if o.Replicas == 0 {
		return []string{o.Hostname()}
	}
	for i := range o.Replicas {
		labels = append(labels, fmt.Sprintf("%s-%d", o.Hostname(), i))
	}
	return labels
}

func (o Object) String() string {
	words := []string{fmt.Sprintf("%s %s: %s", o.Kind, o.Name, o.Place)}
	if o.Place == Grouped {
		words = append(words, o.Group)
	}
	if o.Served() {
		words = append(words, "as "+o.Hostname(), o.Tag)
	}
	if o.Served() && o.Replicas > 0 {
		words = append(words, fmt.Sprint("replicas ", o.Replicas))
	}
	return strings.Join(words, ", ")
}
