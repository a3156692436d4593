package v1alpha1

import (
	"encoding/json"
	"reflect"
	"strconv"
)

// Site is what an HTTP job serves. Its listeners and rules name their guards and
// backends, and each of those is stored once. NewSite writes it, and
// HTTP.Listeners reads it.
//
// +structType=atomic
type Site struct {
	// Listeners may share a port if their hosts differ and they are all HTTP,
	// or each HTTPS, TLS or Passthrough. UDP has ports of its own.
	Listeners []Listener `json:"listeners,omitempty"`
	// Backends are keyed by the names that targets and mirrors use. A name that is missing has no address.
	Backends map[string]Backend `json:"backends,omitempty"`
	// Guards are keyed by the names that listeners and rules use. A name that is missing admits nobody.
	Guards map[string]Guard `json:"guards,omitempty"`
	// NewerGuards are those of the listeners and rules that need version 4. To
	// an older proxy their names are missing, so it admits nobody there.
	NewerGuards map[string]Guard `json:"newerGuards,omitempty"`
}

// NewSite stores listeners that hold their own guards and backends.
func NewSite(listeners ...Listener) *Site {
	guards, newer, backends := table[Guard]{prefix: "g"}, table[Guard]{prefix: "n"}, table[Backend]{prefix: "b"}
	listeners = rewrite(listeners, func(*string, *Guard) {}, backends.take)
	visitNewer(listeners, newer.add)
	visit(listeners, guards.take, func(*string, *Backend) {})
	return &Site{Listeners: listeners, Backends: backends.values, Guards: guards.values, NewerGuards: newer.values}
}

// table names distinct values in the order in which they come. The names are
// short, so that a Site is never much larger than its listeners were.
type table[T Guard | Backend] struct {
	prefix string
	values map[string]T
	// names is keyed by a value's JSON.
	names map[string]string
}

// take moves a value into the table, and leaves its name. An empty value gets none.
func (t *table[T]) take(name *string, value *T) {
	var empty T
	if !reflect.DeepEqual(*value, empty) {
		t.add(name, value)
	}
}

// add is take, and names an empty value too.
func (t *table[T]) add(name *string, value *T) {
	var empty T
	if t.values == nil {
		t.values, t.names = map[string]T{}, map[string]string{}
	}
	encoded, _ := json.Marshal(value) // Neither type has anything that cannot be encoded.
	key := string(encoded)
	if t.names[key] == "" {
		t.names[key] = t.prefix + strconv.Itoa(len(t.values)+1)
		t.values[t.names[key]] = *value
	}
	*name, *value = t.names[key], empty
}

// resolve undoes NewSite.
func (s *Site) resolve() []Listener {
	return rewrite(s.Listeners,
		func(name *string, guard *Guard) {
			if found, known := s.Guards[*name]; known {
				*guard = found
			} else if found, known := s.NewerGuards[*name]; known {
				*guard = found
			} else if *name != "" {
				*guard = Guard{Access: &Access{}}
			}
			*name = ""
		},
		func(name *string, backend *Backend) {
			if *name != "" {
				*name, *backend = "", s.Backends[*name]
			}
		})
}

// rewrite copies listeners, and has each place for a guard or a backend in the copy edited.
func rewrite(listeners []Listener, guard func(*string, *Guard), backend func(*string, *Backend)) []Listener {
	listeners = (&Site{Listeners: listeners}).DeepCopy().Listeners
	visit(listeners, guard, backend)
	return listeners
}

// visit calls a function with the name and the value of each place for a guard or a backend, in order.
func visit(listeners []Listener, guard func(*string, *Guard), backend func(*string, *Backend)) {
	mirrors := func(f *Filters) {
		for i := range f.Mirrors {
			backend(&f.Mirrors[i].BackendName, &f.Mirrors[i].Backend)
		}
	}
	for i := range listeners {
		l := &listeners[i]
		guard(&l.GuardName, &l.Guard)
		for j := range l.Rules {
			rule := &l.Rules[j]
			guard(&rule.GuardName, &rule.Guard)
			mirrors(&rule.Filters)
			for k := range rule.Targets {
				target := &rule.Targets[k]
				backend(&target.BackendName, &target.Backend)
				mirrors(&target.Filters)
			}
		}
	}
}
