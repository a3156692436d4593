package model

import "time"

// Dialect is how an API words its replies, where real servers differ or the hosted service's way is not known.
// The zero value gives every field, and answers at once.
type Dialect struct {
	// Omit names JSON fields that no reply has, such as "connectedToControl".
	Omit []string
	// OmitEmpty leaves out each field whose value is an empty list.
	OmitEmpty bool
	// IgnoresFilters lists every device whatever was asked for, as Headscale's v2 API does.
	IgnoresFilters bool
	// TimePerDevice is how long a listing takes for each device in it.
	TimePerDevice time.Duration
}

// SetDialect sets how the API replies from now on.
func (t *Tailnet) SetDialect(d Dialect) {
	t.change(func() { t.modes.dialect = d })
}

// Dialect returns how the API replies.
func (t *Tailnet) Dialect() Dialect {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.modes.dialect
}
