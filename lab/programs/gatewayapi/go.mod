// This module pins the CRDs of the Gateway API's previous minor release. It builds nothing.
module github.com/towline-k8s/towline/lab/programs/gatewayapi

go 1.26.6

require sigs.k8s.io/gateway-api v1.5.1
