{{- /* `helm uninstall` prints no notes, but it lists what it keeps. A hook would need an image that can be pulled. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxies-keep-serving-until-towline-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  annotations:
    {{- include "towline.outlivesUninstall" . | nindent 4 }}
data:
  {{- /* What `towline uninstall` needs to find the tailnet and its devices once the Deployment is gone. */}}
  {{- $settings := list }}
  {{- range include "towline.env" . | fromYamlArray }}
    {{- if has .name (list "OPERATOR_CONTROL_PLANE" "OPERATOR_LOGIN_SERVER" "OPERATOR_NAME" "OPERATOR_OWNER_TAG" "OPERATOR_SECRET" "HEADSCALE_CA") }}{{ $settings = append $settings . }}{{ end }}
  {{- end }}
  settings: {{ toJson $settings | quote }}
  README: |
    `helm uninstall` removes only the operator. Proxies, nameservers and recorders keep running
    with their devices and Tailscale Services, but no change reaches them.

    To see what runs:      towline uninstall --dry-run
    To remove all of it:   towline uninstall
    To manage it again:    install the chart in this namespace as {{ .Release.Name }}
