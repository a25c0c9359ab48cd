{{- if (.Values.public).enabled }}
{{ include "agent-sidecar.exposed" (dict "chart" . "role" "public" "port" "public" "paths" (list "/links" "/a2a")) }}
{{- end }}
