package controllers_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tsv1 "github.com/towline-k8s/towline/api/tailscale/v1alpha1"
	"github.com/towline-k8s/towline/lab/control"
	"github.com/towline-k8s/towline/test/internal/manifests"
	"github.com/towline-k8s/towline/test/must"
)

var tailnetSize = flag.Int("tailnet-size", 1000, "how many devices a large tailnet has; one in 500 is the operator's")

// leastPerDevice is less than the bytes of any device in a listing.
const leastPerDevice = 500

func TestALargeTailnetIsNotReadAtRest(t *testing.T) {
	home, name := newScene(t, "large")
	s, replicas := home.connectedTailnet(), *tailnetSize/500
	s.Apply(manifests.Group(name, "ingress", replicas, "tailnet: "+name))
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, true)
	s.tailnet.AddCrowd(*tailnetSize-replicas, "laptop")
	s.awaitListings(2)

	start, calls, listings := time.Now(), len(s.tailnet.Calls()), s.listings()
	s.awaitListings(*tailnetSize / 250)
	listings = s.listings() - listings
	read := 0
	for _, call := range s.tailnet.Calls()[calls:] {
		read += call.ReplyBytes
	}
	t.Logf("%d bytes in %d listings and %s", read, listings, time.Since(start))
	if whole := *tailnetSize * leastPerDevice; read/listings > whole/100 {
		t.Errorf("it reads %d bytes a listing, and the whole tailnet has over %d", read/listings, whole)
	}
}

func TestDevicesAreManagedWhileTheWholeTailnetCannotBeListed(t *testing.T) {
	home, name := newScene(t, "unlistable")
	s := home.connectedTailnet()
	s.tailnet.AddOfflineDevice(name + "-b-0")
	s.tailnet.Inject(control.Fault{Path: "/devices", Delay: time.Hour, When: func(c control.Call) bool {
		return !strings.Contains(c.Query, "tags=") && !strings.Contains(c.Query, "name=")
	}})
	group := func(prefix string) string {
		return manifests.Group(name, "ingress", 1, "tailnet: "+name, "hostnamePrefix: "+name+prefix)
	}
	s.Apply(group("-a"))
	s.AwaitCondition(&tsv1.ProxyGroup{}, name, tsv1.ConditionProxyGroupReady, true)
	device, _ := s.tailnet.DeviceNamed(name + "-a-0")
	awaitDevice := func(label string) {
		t.Helper()
		s.Eventually(func(context.Context) error {
			if now := must.Get(s.tailnet.Device(device.ID)); now.Label != label || !slices.Equal(now.Tags, device.Tags) {
				return fmt.Errorf("the device is %s with %v", now.Label, now.Tags)
			}
			return nil
		})
	}

	t.Log("a device that someone retags is not taken for deleted")
	must.Succeed(t, s.tailnet.SetDeviceTags(device.ID, []string{"tag:prod"}))
	awaitDevice(name + "-a-0")

	s.Apply(group("-b"))
	s.AwaitEvent(&tsv1.ProxyGroup{}, name, "Warning HostnameTaken")
	s.Apply(group("-c"))
	awaitDevice(name + "-c-0")
	s.Remove(&tsv1.ProxyGroup{}, name)
	if _, err := s.tailnet.Device(device.ID); err == nil {
		t.Error("the device has outlived its group")
	}
}
