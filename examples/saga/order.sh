#!/usr/bin/env bash
# An order saga for `sidecar work`. It works each task of run.json, and each undo.
# The script runs from the top after each wait and each crash. A step that has to wait exits 75, and so does `set -e`.
set -euo pipefail
delivery=$(cat)
field() { jq -er "$1" <<<"$delivery"; }

# Stands in for a shop's API. Give a real one an idempotency key: a crash before the step or ack repeats a call.
shop() {
  echo "shop: $1 $2" >&2
  jq -n --arg reference "$1-$2" '$reference'
}
export -f shop

order=$(field .input.order)
case $(field .event.data) in
  reserve)
    shop reserve "$order"
    ;;
  pay)
    sidecar step invoice -- bash -c 'shop invoice "$0"' "$order" >/dev/null
    paid=$(sidecar step paid --event order.paid --subject "$order" --timeout "$(field .input.pay_within)")
    jq -e .data.payment <<<"$paid"
    ;;
  ship)
    sidecar step cool-off --sleep "$(field .input.cool_off)"
    field '{order: .input.order, payment: .results.pay}' | sidecar step review --approval - >/dev/null
    shop ship "$order"
    ;;
  # An undo gets the result of the task that it takes back.
  refund)
    shop refund "$(field .results.pay)"
    ;;
  release)
    shop release "$(field .results.reserve)"
    ;;
  *)
    echo "no such action" >&2
    exit 1
    ;;
esac
