package kernel

import "testing"

// The library reads in batches only from a device on which the kernel has accepted TCP offloads.
func TestTheTUNDeviceHasOffloads(t *testing.T) {
	if size := newRig(t, four).device.BatchSize(); size <= 1 {
		t.Errorf("the device takes %d packet at a time", size)
	}
}
