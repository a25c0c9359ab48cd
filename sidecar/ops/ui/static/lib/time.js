// The server's time. The browser's own clock may be minutes out.
let offset = performance.timeOrigin;

/** In milliseconds since 1970. */
export const now = () => offset + performance.now();

export function setTime(time) {
  offset = Date.parse(time) - performance.now();
}
