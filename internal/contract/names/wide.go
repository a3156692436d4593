package names

const (
	// EgressPool names the pool that runs the devices of every TailnetEgress: its
	// StatefulSet, its ServiceAccount, and the Service through which it is probed.
	EgressPool = "towline-egress"
	// ParentTailnetEgress is the value of LabelParentType on what is made for one TailnetEgress.
	ParentTailnetEgress = "tailnetegress"
	// ParentPeer is its value on the Service of a peer, which all of them share.
	ParentPeer = "peer"
	// ProxyServicePort is the port of a ProxyService.
	ProxyServicePort = 1080
)

// ProxyService names the Service, beside a TailnetEgress, that speaks SOCKS5 and HTTP.
func ProxyService(name string) string { return name + "-proxy" }
