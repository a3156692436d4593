apiVersion: v1
kind: ConfigMap
metadata:
  name: proxies-keep-serving-until-towline-uninstall
  namespace: tailscale
  annotations:
    helm.sh/resource-policy: Keep
data:
  settings: '[{"name":"OPERATOR_CONTROL_PLANE","value":"headscale"},{"name":"OPERATOR_LOGIN_SERVER","value":"https://control.example"},{"name":"OPERATOR_OWNER_TAG","value":"tag:ours"},{"name":"OPERATOR_SECRET","value":"old-operator"},{"name":"HEADSCALE_CA","value":"PEM"}]'
  README: '`helm uninstall` removes only the operator.'
