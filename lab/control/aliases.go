package control

import (
	"github.com/towline-k8s/towline/lab/control/fault"
	"github.com/towline-k8s/towline/lab/control/model"
	"github.com/towline-k8s/towline/lab/control/restapi"
)

// These aliases let a test import only this package.

// AppConnector is [model.AppConnector].
type AppConnector = model.AppConnector

// AuthKey is [model.AuthKey].
type AuthKey = model.AuthKey

// Call is [fault.Call].
type Call = fault.Call

// Credential is [restapi.Credential].
type Credential = restapi.Credential

// Device is [model.Device].
type Device = model.Device

// Dialect is [model.Dialect].
type Dialect = model.Dialect

// Fault is [fault.Fault].
type Fault = fault.Fault

// Grant is [model.Grant].
type Grant = model.Grant

// Host is [model.Host].
type Host = model.Host

// KeySpec is [model.KeySpec].
type KeySpec = model.KeySpec

// NodeAttr is [model.NodeAttr].
type NodeAttr = model.NodeAttr

// Policy is [model.Policy].
type Policy = model.Policy

// Service is [model.Service].
type Service = model.Service

// ServiceSpec is [model.ServiceSpec].
type ServiceSpec = model.ServiceSpec

// The constants that go with those types.
const (
	OperatorTag   = model.OperatorTag
	DefaultUser   = model.DefaultUser
	DoNotValidate = model.DoNotValidate
	Everywhere    = model.Everywhere
	Internet      = model.Internet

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
