package node

import (
	"crypto/x509"
	"errors"
	"reflect"

	"tailscale.com/tsd"
)

// trust makes this device, and no other in the process, trust its control plane's
// private authority. tsnet has no setting for that, and by the time that it shows
// its parts, the DERP client's roots can only be reached in a field that is not exported.
func (s *session) trust(sys *tsd.System) error {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(s.config.authority)) {
		return nil
	}
	field := reflect.ValueOf(sys.MagicSock.Get()).Elem().FieldByName("extraRootCAs")
	if !field.IsValid() || field.Type() != reflect.TypeOf(roots) {
		return errors.New("the library's roots for DERP are not where they were")
	}
	*(**x509.CertPool)(field.Addr().UnsafePointer()) = roots
	sys.ExtraRootCAs = roots
	return nil
}
