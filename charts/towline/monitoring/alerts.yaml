# A Prometheus rule file. Operator replicas report the same Exposures,
# so the rules take the maximum over them.
groups:
  - name: towline-operator
    rules:
      - alert: TowlineOperatorDown
        expr: absent(leader_election_master_status{name="towline"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No Towline operator leads.
          description: Proxies keep serving, but changes are not applied and the other alerts are blind. Look at the operator's Deployment.
      # A new object that only waits, as for its certificate, gets five minutes more.
      - alert: TowlineExposureNotReady
        expr: >-
          max by (source_kind, source_namespace, source_name) (towline_operator_exposure_ready) == 0
          and on (source_kind, source_namespace, source_name) (
            towline_operator_exposure_problem{severity="Failure"}
            or max_over_time(towline_operator_exposure_ready[10m]) == 1
            or towline_operator_exposure_ready offset 5m
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} is not served."
          description: >-
            {{ range printf "group by (reason) (towline_operator_exposure_problem{source_kind=%q, source_namespace=%q, source_name=%q})"
            $labels.source_kind $labels.source_namespace $labels.source_name | query }}{{ .Labels.reason }}. {{ end -}}
            kubectl describe on that object gives the cause and the fix.
      - alert: TowlineObjectRefused
        expr: >-
          max by (source_kind, source_namespace, source_name, reason) (
            towline_operator_exposure_problem{severity="Failure"} or towline_operator_exposure_problem{exposure=""}
          )
          unless on (source_kind, source_namespace, source_name)
          max by (source_kind, source_namespace, source_name) (towline_operator_exposure_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} does not get what it asks for: {{ $labels.reason }}."
          description: It is ignored, or an earlier form of it is served. kubectl describe on that object gives the cause and the fix.
      - alert: TowlineExposurePartlyFailing
        expr: >-
          max by (source_kind, source_namespace, source_name, reason) (towline_operator_exposure_problem{
            severity="Notice", exposure!="", reason=~"RoutesRefused|InvalidIngressBackend|NoReadyBackend|BackendFailing|TargetFailing|NotApplied"
          })
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some routes, backends or ports of {{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} fail: {{ $labels.reason }}."
          description: The rest is served. kubectl describe on that object gives the cause and the fix.
      - alert: TowlineExposureDegraded
        expr: >-
          0 < max by (source_kind, source_namespace, source_name) (towline_operator_exposure_serving_replicas)
          < max by (source_kind, source_namespace, source_name) (towline_operator_exposure_replicas)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Not every replica serves {{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }}."
          description: Traffic flows, with less redundancy than was asked for. Look at the Pods of its ProxyGroup or Connector.
      - alert: TowlineCertificateExpiring
        expr: min by (source_kind, source_namespace, source_name) (towline_operator_exposure_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} expires within a week."
          description: It should have been renewed by now. The object's events say why it was not.
      - alert: TowlineClusterDNSFailing
        expr: max(towline_cluster_dns_ready) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods cannot resolve tailnet names.
          description: The condition ClusterDNSReady of the DNSConfig gives the cause and the fix.
      - alert: TowlineControlPlaneFailing
        expr: >-
          sum(rate(towline_control_plane_requests_total{result!~"ok|not_found"}[10m]))
          / sum(rate(towline_control_plane_requests_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the calls to the control plane fail.
          description: What runs keeps running, but no device or address can be added. The label "result" tells a bad credential from an outage.
      - alert: TowlineUpgradeStopped
        expr: max(towline_upgrade_failed_fleets) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An upgrade has failed and stopped.
          description: The other proxies keep their old Pods. The events UpgradeFailed and UpgradeStopped give the cause. Correct the image, or run helm rollback.
  - name: towline-proxies
    rules:
      - alert: TowlineHTTPErrors
        expr: >-
          sum by (source_kind, source_namespace, source_name) (rate(towline_exposure_http_requests_total{code=~"5.."}[5m]))
          / sum by (source_kind, source_namespace, source_name) (rate(towline_exposure_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} get a 5xx status."
          description: The access log shows which paths and backends fail.
      - alert: TowlineConnectionsFailing
        expr: >-
          sum by (source_kind, source_namespace, source_name) (rate(towline_exposure_connection_failures_total{source_kind!="Connector"}[5m]))
          > 0.25 * sum by (source_kind, source_namespace, source_name) (rate(towline_exposure_connections_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the connections to {{ $labels.source_kind }} {{ $labels.source_namespace }}/{{ $labels.source_name }} fail."
          description: The backend refuses them or cannot be reached. The access log has the error of each.
