// Failures, in words for a person. The API's own `detail` is written for whoever programs against it.
const CALL_TO_MAKE = /[;:] [^;:"]*\b(GET|PUT|POST|PATCH|DELETE)\b[^"]*$/;
const PLAIN = {
  unauthorized: "The sidecar no longer takes this token.",
  draining: "This sidecar is shutting down. Try again once it is back.",
};

/** `fields` is the API's whole problem document, if there was one. */
export class Problem extends Error {
  constructor(code, message, fields = {}) {
    super(message);
    Object.assign(this, { code, fields });
  }
}

export function problemOf(fields) {
  return new Problem(fields.code, plainly(fields), fields);
}

function plainly({ code, detail, right }) {
  if (right) return "You may not do that through this sidecar.";
  if (detail.startsWith("The query parameter 'cursor'")) return "This address names a page that does not exist.";
  return PLAIN[code] ?? detail.replace(CALL_TO_MAKE, ".").replace(/^The query parameter /, "The filter ");
}

/** No answer came, or only a proxy's. */
export function unanswered(method = "GET", status = null) {
  const doubt = method === "GET" ? "" : " Check whether this took effect before you try again.";
  const cause = status ? `A proxy answered ${status} in place of the sidecar.` : "The sidecar does not answer.";
  return new Problem("unreachable", cause + doubt);
}

/** For `.catch()`: a failure with this code gets words that fit the action. */
export const reworded = (code, message) => (problem) => {
  throw problem.code === code ? new Problem(code, message, problem.fields) : problem;
};
