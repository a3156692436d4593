{{- $headscale := .Values.headscale | default dict }}
{{- if and (eq (include "towline.credentials" .) "headscale") $headscale.apiKey -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "towline.name" . }}-headscale
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
data:
  api_key: {{ include "towline.text" $headscale.apiKey | b64enc | quote }}
{{- end }}
