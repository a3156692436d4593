package operator

import (
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// quickMapper remembers each kind's resource. The cache asks for it at every read,
// and the library's answer goes through all the kinds that it knows.
type quickMapper struct {
	meta.RESTMapper
	known sync.Map // schema.GroupVersionKind to *meta.RESTMapping
}

// RESTMapping forgets a failure, as the kind's CRD may yet be installed.
func (m *quickMapper) RESTMapping(kind schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	if len(versions) != 1 {
		return m.RESTMapper.RESTMapping(kind, versions...)
	}
	key := kind.WithVersion(versions[0])
	if mapping, ok := m.known.Load(key); ok {
		return mapping.(*meta.RESTMapping), nil
	}
	mapping, err := m.RESTMapper.RESTMapping(kind, key.Version)
	if err == nil {
		m.known.Store(key, mapping)
	}
	return mapping, err
}
