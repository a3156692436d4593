package names

// Annotations that say who may use an Ingress, a Gateway or a route.
const (
	AnnotationAllow            = "towline.dev/allow"
	AnnotationAllowPaths       = "towline.dev/allow-paths"
	AnnotationPassCapabilities = "towline.dev/pass-capabilities"
)
