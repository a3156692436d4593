{{- if include "towline.on" .Values.ingressClass.enabled -}}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .Values.ingressClass.name | default "tailscale" | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  annotations:
    {{- include "towline.outlivesUninstall" . | nindent 4 }}
spec:
  controller: tailscale.com/ts-ingress
{{- end }}
