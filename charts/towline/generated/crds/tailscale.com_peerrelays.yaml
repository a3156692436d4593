---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.19.0
  name: peerrelays.tailscale.com
spec:
  group: tailscale.com
  names:
    kind: PeerRelay
    listKind: PeerRelayList
    plural: peerrelays
    shortNames:
    - pr
    singular: peerrelay
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type == "PeerRelayReady")].reason
      name: Status
      type: string
    - jsonPath: .status.endpoints[*].address
      name: Endpoints
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          PeerRelay runs devices that relay traffic for peers which cannot connect
          directly. Each replica has a public UDP load balancer of its own.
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
              aws:
                description: aws gives the load balancers fixed addresses on Amazon
                  Web Services.
                properties:
                  elasticIPs:
                    description: elasticIPs has one entry for each replica, in the
                      replicas' order.
                    items:
                      description: ElasticIP is a fixed public address and the subnet
                        to attach it in.
                      properties:
                        allocationID:
                          description: allocationID identifies the Elastic IP.
                          pattern: ^eipalloc-[0-9a-f]+$
                          type: string
                        subnetID:
                          description: subnetID identifies the public subnet of the
                            load balancer.
                          pattern: ^subnet-[0-9a-f]+$
                          type: string
                      required:
                      - allocationID
                      - subnetID
                      type: object
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                required:
                - elasticIPs
                type: object
              hostnamePrefix:
                description: |-
                  hostnamePrefix names the devices <hostnamePrefix>-0, <hostnamePrefix>-1
                  and so on. Defaults to the PeerRelay's name.
                pattern: ^[a-z0-9][a-z0-9-]{0,61}$
                type: string
              proxyClass:
                description: |-
                  proxyClass names a ProxyClass to lay over the Pods. The operator's default
                  class does not apply.
                type: string
              replicas:
                default: 1
                description: replicas is the number of relays.
                format: int32
                minimum: 0
                type: integer
              service:
                description: service configures each replica's LoadBalancer Service.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: annotations are added to each Service.
                    type: object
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
                - message: 'tailnet is immutable: delete the PeerRelay and create
                    it again'
                  rule: self == oldSelf
            type: object
            x-kubernetes-validations:
            - message: 'each replica needs an entry in aws.elasticIPs: add entries
                or lower replicas'
              rule: '!has(self.aws) || !has(self.aws.elasticIPs) || self.aws.elasticIPs.size()
                >= self.replicas'
          status:
            description: status is what the operator last observed.
            properties:
              conditions:
                description: conditions holds PeerRelayReady.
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
              endpoints:
                description: endpoints are the public addresses of the replicas.
                items:
                  description: PeerRelayEndpoint is one public address of one replica.
                  properties:
                    address:
                      description: address is the load balancer's address.
                      type: string
                    port:
                      description: port is the UDP port.
                      format: int32
                      type: integer
                    replica:
                      description: replica is the replica's ordinal, from 0.
                      format: int32
                      type: integer
                  required:
                  - address
                  - port
                  - replica
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - replica
                - address
                x-kubernetes-list-type: map
            type: object
        required:
        - metadata
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
