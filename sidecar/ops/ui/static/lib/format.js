// Numbers and times in words.
import { now } from "./time.js";

export const LINE_CHARACTERS = 100;
const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const clocks = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const dates = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const cents = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const number = (value) => numbers.format(value);
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const size = (bytes) =>
  bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(1)} GiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
export const sum = (values) => values.reduce((total, it) => total + it, 0);
export const words = (name) => name.replaceAll("_", " ");
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** In cents, or below ten of them to three digits, since one call may cost far less than a cent. */
export function dollars(amount) {
  const fine = threeDigits.format(amount);
  return `$${amount < 0.1 && fine.length > "0.00".length ? fine : cents.format(amount)}`;
}

/** An error's first and last line, since a traceback has its cause in one or the other. */
export function gist(error) {
  const [first, ...rest] = (error ?? "").trim().split(/\s*\n\s*/);
  return [first, ...rest.slice(-1)].map((it) => shorten(it, LINE_CHARACTERS)).join(" … ");
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  const whole = Math.floor(seconds);
  const pair = (size, unit, part, partUnit) => {
    const rest = Math.floor((whole % size) / part);
    return `${Math.floor(whole / size)} ${unit}${rest ? ` ${rest} ${partUnit}` : ""}`;
  };
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return pair(60, "min", 1, "s");
  return whole < 86400 ? pair(3600, "h", 60, "min") : pair(86400, "d", 3600, "h");
}

/** From one RFC 3339 time to another, or to now. */
export const elapsed = (from, to) => duration(from && ((to ? Date.parse(to) : now()) - Date.parse(from)) / 1000);

export function relative(time) {
  const seconds = (now() - Date.parse(time)) / 1000;
  if (Math.abs(seconds) < 1) return "now";
  const span = duration(Math.floor(Math.abs(seconds)))
    .split(" ", 2)
    .join(" ");
  return seconds > 0 ? `${span} ago` : `in ${span}`;
}

export function clock(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date(now()).toDateString() ? clocks : dates).format(date);
}
