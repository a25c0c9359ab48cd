// What the sidecar's policy allows, as its `status` event tells it.
let policy = { refused: [], limited: {} };

export function setRights({ refused = [], limited = {} }) {
  policy = { refused, limited };
}

const covers = (listed, name) => (listed.endsWith("*") ? name.startsWith(listed.slice(0, -1)) : name === listed);

/** `operation` is an id in the OpenAPI document, and `names` are those in its path, in order. */
export function may(operation, ...names) {
  const fits = (name, index) => policy.limited[operation]?.[index]?.some((it) => covers(it, name)) ?? true;
  return !policy.refused.includes(operation) && names.every(fits);
}
