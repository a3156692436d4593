apiVersion: v2
name: towline
description: Connects a Kubernetes cluster and a tailnet, in both directions
type: application
version: 0.1.0
appVersion: v0.1.0
home: https://github.com/towline-k8s/towline
keywords: [tailscale, ingress, egress, wireguard]
annotations:
  artifacthub.io/license: Apache-2.0
