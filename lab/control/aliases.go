package control

import (
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/control/restapi"
)

// AppConnector and the rest are the types that a test needs, so that it imports
// only this package. Each is documented where it is defined.
type (
	AppConnector = model.AppConnector
	AuthKey      = model.AuthKey
	Call         = fault.Call
	Credential   = restapi.Credential
	Device       = model.Device
	Fault        = fault.Fault
	Grant        = model.Grant
	Host         = model.Host
	KeySpec      = model.KeySpec
	NodeAttr     = model.NodeAttr
	Policy       = model.Policy
	Service      = model.Service
	ServiceSpec  = model.ServiceSpec
)

// The constants that go with those types.
const (
	OperatorTag   = model.OperatorTag
	DefaultUser   = model.DefaultUser
	DoNotValidate = model.DoNotValidate
	Everywhere    = model.Everywhere

	AutoApproval   = model.AutoApproval
	ManualApproval = model.ManualApproval

	CertWhenConfigured = model.CertWhenConfigured
	CertWhenAdvertised = model.CertWhenAdvertised
	CertNever          = model.CertNever

	KeyUnused  = model.KeyUnused
	KeyUsed    = model.KeyUsed
	KeyExpired = model.KeyExpired
	KeyRevoked = model.KeyRevoked

	ReplyLost      = fault.ReplyLost
	ReplyEmpty     = fault.ReplyEmpty
	ReplyMalformed = fault.ReplyMalformed

	ScopeAll      = restapi.ScopeAll
	ScopeAuthKeys = restapi.ScopeAuthKeys
	ScopeDevices  = restapi.ScopeDevices
	ScopeRoutes   = restapi.ScopeRoutes
	ScopeServices = restapi.ScopeServices
)
