package control

import (
	"slices"

	"tailscale.com/types/key"
)

// Overlaps has a machine for each time that it had two live sessions at once, oldest
// first. Those of deleted devices stay.
func (s *Server) Overlaps() []key.MachinePublic { return s.wire.Overlaps() }

// RanTwice names the existing devices that have had two live sessions at one time.
func (s *Server) RanTwice() (labels []string) {
	overlaps := s.Overlaps()
	for _, device := range s.Devices() {
		if slices.Contains(overlaps, device.MachineKey) {
			labels = append(labels, device.Label)
		}
	}
	return labels
}
