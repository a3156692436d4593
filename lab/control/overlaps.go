package control

import "slices"

// RanTwice names the existing devices that have had two live sessions at one time.
func (s *Server) RanTwice() (labels []string) {
	overlaps := s.wire.Overlaps()
	for _, device := range s.Devices() {
		if slices.Contains(overlaps, device.MachineKey) {
			labels = append(labels, device.Label)
		}
	}
	return labels
}
