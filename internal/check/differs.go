package check

// Differs reports whether the finding is about a difference from Tailscale's operator.
func (f Finding) Differs() bool { return f.Reason == reasonDiffers }
