{{/* Helm's toToml writes 500 as 500.0, which a whole-number setting refuses. */}}
{{- define "agent-sidecar.toml" -}}
{{- range $key, $value := . -}}
{{- if not (kindIs "invalid" $value) -}}
{{ toJson $key }} = {{ include "agent-sidecar.tomlValue" (list $value) }}
{{ end -}}
{{- end -}}
{{- end }}

{{- define "agent-sidecar.tomlValue" -}}
{{- $value := first . -}}
{{- $parts := list -}}
{{- if kindIs "map" $value -}}
  {{- range $key, $item := $value -}}
    {{- if not (kindIs "invalid" $item) -}}
      {{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "agent-sidecar.tomlValue" (list $item))) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $parts) -}}
{{- else if kindIs "slice" $value -}}
  {{- range $value -}}
    {{- $parts = append $parts (include "agent-sidecar.tomlValue" (list .)) -}}
  {{- end -}}
  {{- printf "[%s]" (join ", " $parts) -}}
{{- else -}}
  {{- toRawJson $value -}}
{{- end -}}
{{- end }}
