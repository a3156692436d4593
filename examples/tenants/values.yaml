# Helm values for a cluster with two tenants.
watchNamespaces: [shop, billing]

tenants:
  shop:
    allowedTags: [tag:shop, "tag:shop-*"]
    allowedEgressTargets: [10.1.0.0/16, "db-*.example-net.ts.net"]
  # Every other namespace.
  "*":
    allowedTags: [tag:k8s]
    allowedEgressTargets: []
