---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: connectors.tailscale.com
spec:
  group: tailscale.com
  names:
    kind: Connector
    listKind: ConnectorList
    plural: connectors
    shortNames:
    - cn
    singular: connector
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.subnetRoutes
      name: SubnetRoutes
      type: string
    - jsonPath: .status.isExitNode
      name: IsExitNode
      type: string
    - jsonPath: .status.isAppConnector
      name: IsAppConnector
      type: string
    - jsonPath: .status.conditions[?(@.type == "ConnectorReady")].reason
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Connector runs devices in the cluster that are subnet routers, exit nodes or
          both, or else app connectors.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec is what you ask for.
            properties:
              appConnector:
                description: |-
                  appConnector routes the domains that the tailnet policy assigns to the
                  devices' tags. It excludes subnetRouter and exitNode.
                properties:
                  routes:
                    description: |-
                      routes are ranges in CIDR form to advertise from the start, besides those
                      learned from DNS answers.
                    items:
                      format: cidr
                      type: string
                    minItems: 1
                    type: array
                type: object
              exitNode:
                description: exitNode offers the devices as exit nodes.
                type: boolean
              hostname:
                description: |-
                  hostname names the device of a Connector with one replica. Defaults to
                  <name>-connector.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}[a-z0-9]$
                type: string
              hostnamePrefix:
                description: |-
                  hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
                  and so on. It excludes hostname.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              proxyClass:
                description: |-
                  proxyClass names a ProxyClass to lay over the Pods. The operator's default
                  class does not apply.
                type: string
              replicas:
                description: replicas is the number of devices. Defaults to 1.
                format: int32
                minimum: 0
                type: integer
              subnetRouter:
                description: subnetRouter makes address ranges reachable from the
                  tailnet.
                properties:
                  advertiseRoutes:
                    description: |-
                      advertiseRoutes are IPv4 or IPv6 ranges in CIDR form. Each must be
                      approved on the tailnet before it carries traffic.
                    items:
                      format: cidr
                      type: string
                    minItems: 1
                    type: array
                required:
                - advertiseRoutes
                type: object
              tags:
                description: |-
                  tags are the ACL tags of the devices. Editing them retags the devices.
                  The operator's own tag must own each of them.
                  Defaults to the operator's proxy tags, normally tag:k8s.
                items:
                  pattern: ^tag:[a-zA-Z][a-zA-Z0-9-]*$
                  type: string
                type: array
              tailnet:
                description: |-
                  tailnet names the Tailnet to join. Empty means the operator's own
                  tailnet. It cannot be changed.
                type: string
                x-kubernetes-validations:
                - message: 'tailnet is immutable: delete the Connector and create
                    it again'
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: 'the Connector has nothing to do: set subnetRouter, exitNode
                or appConnector'
              rule: has(self.subnetRouter) || (has(self.exitNode) && self.exitNode
                == true) || has(self.appConnector)
            - message: 'appConnector cannot be combined with subnetRouter or exitNode:
                use two Connectors'
              rule: '!((has(self.subnetRouter) || (has(self.exitNode) && self.exitNode
                == true)) && has(self.appConnector))'
            - message: 'hostname names one device: use hostnamePrefix with more than
                one replica'
              rule: '!(has(self.hostname) && has(self.replicas) && self.replicas >
                1)'
            - message: set hostname or hostnamePrefix, not both
              rule: '!(has(self.hostname) && has(self.hostnamePrefix))'
          status:
            description: status is what the operator last observed.
            properties:
              conditions:
                description: conditions holds ConnectorReady.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devices:
                description: devices lists the replicas that have joined the tailnet.
                items:
                  description: ConnectorDevice is one replica's identity on the tailnet.
                  properties:
                    hostname:
                      description: hostname is the device's full DNS name, without
                        the final dot.
                      type: string
                    tailnetIPs:
                      description: tailnetIPs are the device's tailnet addresses.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              hostname:
                description: hostname repeats the first device's hostname.
                type: string
              isAppConnector:
                description: isAppConnector says whether the devices are app connectors.
                type: boolean
              isExitNode:
                description: isExitNode says whether the devices are offered as exit
                  nodes.
                type: boolean
              subnetRoutes:
                description: subnetRoutes are the advertised ranges, joined by commas.
                type: string
              tailnetIPs:
                description: tailnetIPs repeats the first device's addresses.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
