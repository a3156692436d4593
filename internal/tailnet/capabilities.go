package tailnet

// Capabilities say what a control plane does itself.
type Capabilities struct {
	// Product is its name, for messages.
	Product string
	// Services is true when it keeps and names shared addresses. Without them
	// a shared address is a route to one address, which the operator allocates.
	Services bool
	// Certificates is true when it lets devices prove their names to an authority.
	Certificates  bool
	Funnel        bool
	AppConnectors bool
	// ChecksTags is true when it refuses a tag that the policy does not give to the operator's.
	ChecksTags bool
	// NoticesSilence is true when it soon calls a device offline whose machine has lost power or its
	// network. Without that, a device stays online until its TCP connection times out, in a quarter of an hour.
	NoticesSilence bool
	// BatchesMaps is true when it tells peers of a change a second or two late, and the device itself with them.
	BatchesMaps bool
	// ReusesIDs is true when another server, or this one after a restore, may
	// give a device's ID to a stranger.
	ReusesIDs bool
}
