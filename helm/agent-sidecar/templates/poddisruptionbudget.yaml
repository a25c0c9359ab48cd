{{- if .Values.podDisruptionBudget.enabled }}
{{- $components := ternary (list "sidecar-ingress") list .Values.ingress.enabled }}
{{- if (.Values.public).enabled }}{{ $components = append $components "sidecar-public" }}{{ end }}
{{- range .Values.agents }}{{ $components = append $components .name }}{{ end }}
{{- range $components }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "agent-sidecar.metadata" (list $ .) | nindent 2 }}
spec:
  {{- /* Not minAvailable, which would block a node's drain for an agent with one replica. */}}
  maxUnavailable: {{ toJson $.Values.podDisruptionBudget.maxUnavailable }}
  {{- if semverCompare ">=1.27.0-0" $.Capabilities.KubeVersion.Version }}
  {{- /* Nor may pods that a backend outage has made unready block it. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  {{- end }}
  selector:
    matchLabels:
      {{- include "agent-sidecar.selector" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
