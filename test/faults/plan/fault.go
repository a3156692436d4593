package plan

import (
	"fmt"
	"time"
)

// Harm is what a fault does.
type Harm string

// The harms.
const (
	KillOperator       Harm = "kill the operator"
	KillProxy          Harm = "kill a proxy"
	KillOperatorBefore Harm = "kill the operator before a write"
	KillOperatorAfter  Harm = "kill the operator after a write"
	KillProxyBefore    Harm = "kill a proxy before a write"
	KillProxyAfter     Harm = "kill a proxy after a write"
	DeleteLeader       Harm = "delete the leader's Pod"
	CutOffLeader       Harm = "partition the leader"
	CutOffProxy        Harm = "partition a proxy"

	Away           Harm = "away"
	Throttle       Harm = "answer 429"
	Fail           Harm = "answer 500"
	TimeOut        Harm = "time out"
	LoseReply      Harm = "lose replies to writes"
	EmptyReply     Harm = "empty replies"
	MalformedReply Harm = "malformed replies"

	DeleteDevice      Harm = "delete a device"
	DeleteState       Harm = "delete a state Secret"
	DeleteCertificate Harm = "delete a certificate's Secret"
	DeleteStatefulSet Harm = "delete a StatefulSet"
	DeleteExposure    Harm = "delete an Exposure"
	DeleteService     Harm = "delete a Tailscale Service"
	DeleteNamespace   Harm = "delete a namespace"
	ExpireNodeKey     Harm = "expire a device's key"
	SpoilAuthKey      Harm = "spoil an auth key"
	RefuseOrder       Harm = "fail at the certificate authority"
)

// Server is one of the two that the product writes to.
type Server string

// The servers.
const (
	APIServer    Server = "API server"
	ControlPlane Server = "control plane"
)

// Sort is a kind of fault: a harm, with its server if it has one.
type Sort struct {
	Harm   Harm
	Server Server
}

func (s Sort) String() string {
	if s.Server == "" {
		return string(s.Harm)
	}
	return fmt.Sprintf("%s: %s", s.Server, s.Harm)
}

// Fault is one fault of a plan. Fields that its sort has no use for are zero.
type Fault struct {
	Sort
	// Target is the object whose parts are harmed, as it was when the round began.
	Target Object
	// Nth is the first call to meet the fault, from 1.
	Nth int
	// For is how long it lasts, while the steps go on.
	For time.Duration
}

func (f Fault) String() string {
	text := f.Sort.String()
	if f.Target.Name != "" {
		text += ", of " + f.Target.Name
	}
	if f.Nth > 0 {
		text += fmt.Sprint(", at call ", f.Nth)
	}
	if f.For > 0 {
		text += fmt.Sprint(", for ", f.For)
	}
	return text
}

// recipe says how faults of one sort are drawn.
type recipe struct {
	Sort
	// in lists the rounds that it suits. Nil means all.
	in []Phase
	// calls is the greatest Nth. Such a fault is armed before the round's first edit.
	calls int
	// lasts is the shortest For, and half as much again the longest.
	lasts time.Duration
	// target accepts the objects that it can harm.
	target func(Object) bool
	// slow ones take long to pass, so they come only in their turn.
	slow bool
}

// minutes is two of them, on the scale of the product's long waits in the lab.
const minutes = 12 * time.Second

var (
	atStart   = []Phase{Create}
	settled   = []Phase{Change, Remove}
	meanwhile = []Phase{Change}
)

func exposed(o Object) bool           { return o.Served() && o.Kind != Group }
func isIngress(o Object) bool         { return o.Served() && o.Kind == Ingress }
func sharesCertificate(o Object) bool { return o.Shared() && o.Kind == Ingress }

// recipes has the slow ones spread out, so that any range of seeds takes about as long.
var recipes = []recipe{
	{Sort: Sort{KillOperator, ""}},
	{Sort: Sort{KillOperatorAfter, ControlPlane}, calls: 3},
	{Sort: Sort{KillProxyAfter, APIServer}, calls: 8},
	{Sort: Sort{LoseReply, ControlPlane}, calls: 2},
	{Sort: Sort{DeleteDevice, ""}, in: settled, target: Object.Served},
	{Sort: Sort{Away, ControlPlane}, lasts: minutes, slow: true},
	{Sort: Sort{KillOperatorBefore, APIServer}, calls: 40},
	{Sort: Sort{DeleteState, ""}, in: settled, target: Object.Served},
	{Sort: Sort{Fail, ControlPlane}, lasts: 2 * time.Second},
	{Sort: Sort{KillProxyAfter, ControlPlane}, calls: 4},
	{Sort: Sort{DeleteNamespace, ""}, in: meanwhile, slow: true},
	{Sort: Sort{LoseReply, APIServer}, calls: 25},
	{Sort: Sort{DeleteExposure, ""}, in: settled, target: exposed},
	{Sort: Sort{KillProxy, ""}, in: settled, target: Object.Served},
	{Sort: Sort{EmptyReply, ControlPlane}, calls: 5},
	{Sort: Sort{Away, APIServer}, lasts: minutes, slow: true},
	{Sort: Sort{KillOperatorAfter, APIServer}, calls: 40},
	{Sort: Sort{DeleteService, ""}, in: settled, target: Object.Shared},
	{Sort: Sort{Throttle, ControlPlane}, lasts: 2 * time.Second},
	{Sort: Sort{KillProxyBefore, APIServer}, calls: 8},
	{Sort: Sort{CutOffProxy, ""}, in: settled, lasts: minutes, target: Object.Served, slow: true},
	{Sort: Sort{MalformedReply, APIServer}, calls: 25},
	{Sort: Sort{DeleteStatefulSet, ""}, in: settled, target: Object.Served},
	{Sort: Sort{KillOperatorBefore, ControlPlane}, calls: 3},
	{Sort: Sort{Fail, APIServer}, lasts: 2 * time.Second},
	{Sort: Sort{RefuseOrder, ""}, in: atStart, calls: 2, target: isIngress, slow: true},
	{Sort: Sort{ExpireNodeKey, ""}, in: settled, target: Object.Served},
	{Sort: Sort{KillProxyBefore, ControlPlane}, calls: 4},
	{Sort: Sort{MalformedReply, ControlPlane}, calls: 5},
	{Sort: Sort{DeleteLeader, ""}},
	{Sort: Sort{TimeOut, ControlPlane}, calls: 3, slow: true},
	{Sort: Sort{EmptyReply, APIServer}, calls: 25},
	{Sort: Sort{DeleteCertificate, ""}, in: settled, target: sharesCertificate},
	{Sort: Sort{Throttle, APIServer}, lasts: 2 * time.Second},
	{Sort: Sort{SpoilAuthKey, ""}, in: atStart, calls: 1},
	// Longer than the lease, so that the standby takes it.
	{Sort: Sort{CutOffLeader, ""}, lasts: 18 * time.Second, slow: true},
	{Sort: Sort{TimeOut, APIServer}, calls: 25},
}

// Sorts lists every kind of fault.
func Sorts() (all []Sort) {
	for _, r := range recipes {
		all = append(all, r.Sort)
	}
	return all
}
