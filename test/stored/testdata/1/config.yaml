apiVersion: v1
kind: Secret
metadata:
  name: edge-0-config
  namespace: tailscale
  labels:
    tailscale.com/managed: 'true'
    tailscale.com/parent-resource: edge
    tailscale.com/parent-resource-type: proxygroup
    towline.dev/fleet: edge
    tailscale.com/secret-type: config
  annotations:
    towline.dev/settings: '{"revoked":"nOLD","replicas":2,"acmeDirectory":"https://acme.example/directory","acmeStaging":true,"noACME":true,"controlCA":"PEM","names":{"zone":"k8s.example.com","address":"100.100.0.1","tailnet":"second"},"metrics":true,"accessLog":true,"debug":true,"logUpload":true}'
type: Opaque
data:
  cap-106.hujson: eyJWZXJzaW9uIjoiYWxwaGEwIiwiSG9zdG5hbWUiOiJlZGdlLTAiLCJTZXJ2ZXJVUkwiOiJodHRwczovL2NvbnRyb2wuZXhhbXBsZSIsImFjY2VwdEROUyI6dHJ1ZSwiYWNjZXB0Um91dGVzIjp0cnVlLCJMb2NrZWQiOnRydWUsIkF1dGhLZXkiOiJmaXh0dXJlLWtleSIsIlN0YXRpY0VuZHBvaW50cyI6WyIxOTIuMC4yLjE6MzEwMDAiXSwiUmVsYXlTZXJ2ZXJQb3J0Ijo0MTY0MSwiUmVsYXlTZXJ2ZXJTdGF0aWNFbmRwb2ludHMiOlsiMTkyLjAuMi4yOjQxNjQxIl19
