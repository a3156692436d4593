{{- $operator := .Values.operatorConfig }}
{{- $name := include "towline.name" . }}
{{- $credentials := include "towline.credentials" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "towline.labels" . | nindent 4 }}
  {{- with merge (dict "towline.dev/pod-management" "Parallel") (.Values.annotations | default dict) ($operator.annotations | default dict) }}
  annotations:
    {{- include "towline.stringMap" . | nindent 4 }}
  {{- end }}
spec:
  replicas: {{ int $operator.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* Defaults would belong to nobody, and stay in the way of a server-side apply of Tailscale's chart. */}}
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
  selector:
    matchLabels:
      app: {{ quote $name }}
  template:
    metadata:
      labels:
        {{- include "towline.stringMap" (merge (dict "app" $name) ($operator.podLabels | default dict)) | nindent 8 }}
      {{- with $operator.podAnnotations }}
      annotations:
        {{- include "towline.stringMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- /* Variables for thousands of egress Services would be more than a process can start with. */}}
      enableServiceLinks: false
      securityContext:
        {{- include "towline.podSecurityContext" $operator | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "towline.operatorImage" . | quote }}
          {{- with ($operator.image | default dict).pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [operator]
          env:
            {{- include "towline.env" . | nindent 12 }}
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
          readinessProbe:
            httpGet:
              path: /readyz
              port: 8081
            periodSeconds: 2
            timeoutSeconds: 2
          # A restart cures little, so it takes a minute of failures.
          livenessProbe:
            httpGet:
              path: /healthz
              port: 8081
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          securityContext:
            {{- include "towline.securityContext" $operator | nindent 12 }}
          {{- /* Not in values.yaml, where Helm would merge them with a user's lower limits. */}}
          resources:
            {{- $operator.resources | default (dict "requests" (dict "cpu" "10m" "memory" "128Mi")) | toYaml | nindent 12 }}
          volumeMounts:
            {{- if eq $credentials "identity" }}
            - name: identity-token
              mountPath: /var/run/secrets/tailscale/serviceaccount
            {{- else if eq $credentials "headscale" }}
            - name: headscale
              mountPath: /headscale
            {{- else }}
            - name: oauth
              mountPath: /oauth
            {{- end }}
              readOnly: true
      volumes:
        {{- if eq $credentials "identity" }}
        - name: identity-token
          projected:
            sources:
              - serviceAccountToken:
                  audience: {{ include "towline.text" .Values.oauth.audience | quote }}
                  expirationSeconds: 3600
                  path: token
        {{- else if eq $credentials "headscale" }}
        - name: headscale
          secret:
            secretName: {{ $name }}-headscale
        {{- else if eq $credentials "volume" }}
        - name: oauth
          {{- include "towline.oauthVolume" .Values | nindent 10 }}
        {{- else }}
        - name: oauth
          secret:
            secretName: {{ $name }}-oauth
        {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $operator.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $operator.nodeSelector }}
      nodeSelector:
        {{- include "towline.stringMap" . | nindent 8 }}
      {{- end }}
      affinity:
        {{- include "towline.affinity" . | nindent 8 }}
      tolerations:
        {{- with $operator.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- /* Kubernetes would leave the operator on a lost node for five minutes. The first toleration that matches counts. */}}
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 5
