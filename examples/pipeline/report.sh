#!/usr/bin/env bash
# An agent in curl and jq. It writes a report from the other agents' results.
# Users' text moves only as JSON through pipes: never as an argument, and never spliced into JSON or a command.
set -euo pipefail
name=shell
url=${SIDECAR_URL:-http://127.0.0.1:7400}

# The delivery is on stdin, and the ack's body goes to stdout.
work() {
  jq -c '.results | if .keywords and .lengths then . else error("results must have keywords and lengths") end
    | {result: ([
        "\(.lengths.words) words in \(.lengths.sentences) sentences.",
        "Keywords: \(.keywords | map("\(.word) (\(.count))") | join(", "))",
        "Longest: \(.lengths.longest)"
      ] | join("\n"))}'
}

# call METHOD PATH BODY repeats until the sidecar answers, which is safe for every call below.
call() {
  local reply
  while true; do
    # The token comes from a pipe too, since arguments show in ps.
    reply=$(curl -s --noproxy '*' --max-time 60 -w '%{http_code}' -X "$1" "$url/v1$2" --data-binary @- \
      -H @<(printf '%s\n' "${SIDECAR_API_TOKEN:+Authorization: Bearer $SIDECAR_API_TOKEN}") <<<"$3") || reply=503
    case ${reply: -3} in
      2??) printf '%s\n' "${reply%???}"; return ;;
      409) echo "dropping the work" >&2; return ;; # the delivery is no longer ours
      503) echo "waiting for the sidecar at $url" >&2; sleep 1 ;;
      *) printf '%s\n' "${reply: -3} ${reply%???}" >&2; return 1 ;;
    esac
  done
}

# A delivery that is lost on its way here comes again after ack_timeout, so keep that near the work's length.
call PATCH "/subscriptions/$name" '{"ack_timeout": "30s", "max_attempts": 3}' >/dev/null
while true; do
  delivery=$(call POST "/subscriptions/$name/next?wait=30" '{}' | jq -c '.deliveries[]')
  [[ $delivery ]] || continue
  id=$(jq -r .id <<<"$delivery")
  if output=$(work <<<"$delivery" 2>&1); then
    call POST "/deliveries/$id/ack" "$output" >/dev/null && continue
    output="the sidecar refused the result; the agent's log says why"
  fi
  # The work failed, or its result was refused.
  call POST "/deliveries/$id/nack" "$(jq -Rs '{error: .}' <<<"$output")" >/dev/null
done
