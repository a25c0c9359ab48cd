{{- if .Values.podMonitor.enabled }}
{{- $metadata := include "agent-sidecar.metadata" (list . "sidecar-metrics") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge $metadata (dict "labels" (.Values.podMonitor.labels | default dict)) | toYaml | nindent 2 }}
spec:
  {{- /* Every pod that got a sidecar, also those of a parent chart. */}}
  selector:
    matchLabels:
      agent-sidecar/release: {{ quote .Release.Name }}
  podMetricsEndpoints:
    - port: sidecar-ops
      path: /metrics
      interval: {{ quote .Values.podMonitor.interval }}
{{- end }}
