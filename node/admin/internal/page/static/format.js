const [whole, tenths] = [0, 1].map((maximumFractionDigits) => new Intl.NumberFormat("en", { maximumFractionDigits }));

export const figure = (n) => (n < 10 ? tenths : whole).format(n);

export const count = (n, noun) => `${figure(n)} ${noun}${n === 1 ? "" : "s"}`;

// The server's "forever" is the longest duration that Go has, some 292 years.
export const isForever = (ms) => ms > 9e12;

const units = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

// length writes a duration in its two largest units.
export function length(ms) {
  if (isForever(ms)) return "ever";
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const seconds = Math.round(ms / 1000);
  const first = units.findIndex(([, size]) => seconds >= size);
  const [[major, big], [minor, small] = []] = units.slice(first);
  const rest = Math.floor(seconds % big / small);
  return `${Math.floor(seconds / big)}${major}${rest ? ` ${rest}${minor}` : ""}`;
}

export const ago = (ms) => ms < 2000 ? "just now" : `${length(ms)} ago`;

// clock writes an instant in the viewer's zone, with its date unless that is today's.
export function clock(ms) {
  const at = new Date(ms);
  const today = at.toDateString() === new Date().toDateString();
  return at.toLocaleString("en-GB", today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
