// Whether what was answered outlasts Redis, and how full the journal is.
import { h } from "../../lib/dom.js";
import { size } from "../../lib/format.js";
import { ago, badge, card, facts } from "../../parts/basics.js";

const NEARLY_FULL = 0.8;
const MEANINGS = {
  journal: "What was answered lasts as long as NATS keeps it, whatever happens to Redis.",
  redis: "Runs, state, leases and once records last as long as Redis keeps them.",
};

function fullness({ full, snapshot_bytes, snapshot_limit_bytes }) {
  const share = snapshot_bytes / snapshot_limit_bytes;
  return full ? badge("full", "bad") : badge(`${Math.floor(100 * share)}% full`, share > NEARLY_FULL ? "warn" : "good");
}

export function durabilityCard({ durability, durability_pending: pending, journal }) {
  const hasSnapshot = journal?.snapshot_bytes != null;
  const sentences = [MEANINGS[durability], pending && `The journal is not in force. ${pending}`, journal?.full];
  const figures = facts([
    ["In force", badge(durability, pending ? "warn" : durability === "journal" ? "good" : "quiet")],
    ["Journal", hasSnapshot && fullness(journal)],
    ["Live data", hasSnapshot && `${size(journal.snapshot_bytes)} of ${size(journal.snapshot_limit_bytes)}`],
    ["Last snapshot", hasSnapshot && ago(journal.snapshot_at)],
  ]);
  return card("Durability", h("div.padded", h("p", sentences.filter(Boolean).join(" ")), figures));
}
