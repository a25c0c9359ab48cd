{{/*
One sidecar's values as JSON: the shared ones that its role needs, then its own, then the backends.
Takes chart, agent, role and sidecar.
*/}}
{{- define "agent-sidecar.options" -}}
{{- $options := deepCopy .chart.Values.sidecar -}}
{{- range list "settings" "secrets" "env" -}}
  {{- $_ := set $options . (get $options . | default dict) -}}
{{- end -}}
{{- include (printf "agent-sidecar.narrow.%s" .role) $options -}}
{{- $options = mergeOverwrite $options (deepCopy (.sidecar | default dict)) -}}
{{- $_ := set $options.settings "agent" ($options.settings.agent | default .agent) -}}
{{- include "agent-sidecar.publicDefaults" (list .chart .role $options.settings) -}}
{{- if and $options.settings.regions (not (or $options.settings.region (hasKey $options.env "SIDECAR_REGION"))) -}}
  {{- fail "settings.regions names other regions, so set settings.region to this one's name" -}}
{{- end -}}
{{- include "agent-sidecar.backends" (dict "chart" .chart "role" .role "options" $options) -}}
{{- include "agent-sidecar.checkPolicy" $options -}}

{{- range $setting, $_ := $options.secrets -}}
  {{- $table := $options.settings -}}
  {{- $steps := splitList "." $setting -}}
  {{- range initial $steps -}}
    {{- if not (hasKey $table .) -}}
      {{- fail (printf "%s: the secret %s is for %s, which is not in the settings" $.agent $setting .) -}}
    {{- end -}}
    {{- $table = get $table . -}}
  {{- end -}}
  {{- $_ := set $table (last $steps) (printf "/etc/sidecar/secrets/%s" $setting) -}}
{{- end -}}
{{- toJson $options -}}
{{- end }}

{{/* (list chart role settings). Agents' sidecars make the links, so they too must know the outside address. */}}
{{- define "agent-sidecar.publicDefaults" -}}
{{- $public := (first .).Values.public | default dict -}}
{{- $settings := last . -}}
{{- if and $public.enabled $public.host (ne (index . 1) "ingress") -}}
  {{- $url := printf "%s://%s" (empty $public.tlsSecret | ternary "http" "https") $public.host -}}
  {{- $_ := set $settings "public_url" ($settings.public_url | default $url) -}}
  {{- if eq (index . 1) "public" -}}
    {{- $_ := set $settings "public_proxies" (dig "public_proxies" 1 $settings) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Only the ingress verifies webhooks, and only the public role A2A's callers. */}}
{{- define "agent-sidecar.narrow.agent" -}}
{{- $_ := unset .settings "a2a_clients" -}}
{{- range $table := list .secrets .env -}}
  {{- range keys $table -}}
    {{- if regexMatch "(?i)^(SIDECAR_)?(ingress_|public_tls_|a2a_clients)|(\\.|__)webhook_secret(_file)?$" . }}{{ $_ := unset $table . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* (list options pattern): a role that faces the internet loses what the pattern names, and has no API. */}}
{{- define "agent-sidecar.narrowExposed" -}}
{{- $unneeded := last . -}}
{{- with first . -}}
  {{- range $table := list .settings .secrets .env -}}
    {{- range keys $table -}}
      {{- if regexMatch $unneeded . }}{{ $_ := unset $table . }}{{ end -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set .settings "listen" "off" -}}
  {{- $_ := set . "readiness" true -}}
  {{- $_ := unset . "volumeMounts" -}}
{{- end -}}
{{- end }}

{{/* The ingress faces the internet, so it gets no Redis login, no provider's key and nothing of the API's. */}}
{{- define "agent-sidecar.narrow.ingress" -}}
{{- $unneeded := "(?i)^(SIDECAR_)?(agent$|redis_|api_token|socket|policies|subscriptions|budgets|spaces|public_|a2a_clients|region)|api_key(_file)?$" -}}
{{- include "agent-sidecar.narrowExposed" (list . $unneeded) -}}
{{- end }}

{{/* The public role needs both backends, but no provider, no declaration, no peer and nothing of the API's. */}}
{{- define "agent-sidecar.narrow.public" -}}
{{- $unneeded := "(?i)^(SIDECAR_)?(agent$|api_token|socket|ingress_|providers|subscriptions|budgets|spaces|schedules|tenants|regions)" -}}
{{- include "agent-sidecar.narrowExposed" (list . $unneeded) -}}
{{- end }}

{{/* A sidecar that finds policies, but none for itself, does not start. */}}
{{- define "agent-sidecar.checkPolicy" -}}
{{- $agent := .settings.agent -}}
{{- $isOverridden := regexMatch "SIDECAR_(AGENT|POLICIES)" (keys .env | join " ") -}}
{{- with .settings.policies -}}
  {{- if not (or $isOverridden (hasKey . $agent) (hasKey . (lower $agent)) (hasKey . "*")) -}}
    {{- fail (printf "settings.policies has none for the agent %s, and none for '*'" $agent) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{- define "agent-sidecar.backends" -}}
{{- $options := .options -}}
{{- $given := concat (keys $options.settings $options.secrets $options.env) | join " " | lower -}}
{{- /* A peer's nats_url is not the sidecar's own. */ -}}
{{- $given = regexReplaceAll "(^| )(sidecar_)?regions[^ ]*" $given "" -}}
{{- range $backend := ternary (list "nats") (list "nats" "redis") (eq .role "ingress") -}}
  {{- $url := printf "%s_url" $backend -}}
  {{- if $.chart.Values.trial.enabled -}}
    {{- /* With a URL, a login, TLS or replicas of its own, a sidecar would never be ready on the trial's servers. */ -}}
    {{- with regexFind (printf "(^| )(sidecar_)?%s_[a-z_]+" $backend) $given -}}
      {{- fail (printf "%s is set, so set trial.enabled to false" (trim .)) -}}
    {{- end -}}
    {{- $host := include "agent-sidecar.name" (list $.chart (printf "sidecar-%s" $backend)) -}}
    {{- $login := get (dict "nats" "token" "redis" "password") $backend -}}
    {{- $secret := dict "name" (include "agent-sidecar.trialSecret" $.chart) "key" (printf "%s-%s" $backend $login) -}}
    {{- $_ := set $options.settings $url (printf "%s://%s:%d" $backend $host (eq $backend "nats" | ternary 4222 6379)) -}}
    {{- $_ := set $options.secrets (printf "%s_%s_file" $backend $login) $secret -}}
  {{- else if not (contains $url $given) -}}
    {{- fail (printf "set sidecar.settings.%s or sidecar.secrets.%s_file, since trial.enabled is false" $url $url) -}}
  {{- end -}}
{{- end -}}
{{- if .chart.Values.trial.enabled -}}
  {{- include "agent-sidecar.checkRoom" (list .chart $options.settings) -}}
{{- end -}}
{{- end }}
