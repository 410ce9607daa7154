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

const day = 86400000;
const unitMs = [
  [/^(ms|millisecond)s?$/, 1], [/^(s|sec|second)s?$/, 1000], [/^(m|min|minute)s?$/, 60000], [/^(h|hr|hour)s?$/, 3600000],
  [/^(d|day)s?$/, day], [/^(w|wk|week)s?$/, 7 * day], [/^(mo|month)s?$/, 30 * day], [/^(y|yr|year)s?$/, 365 * day],
];

// parseLength reads a duration as people type it: "90m", "1 day", "1.5 hours", "2 weeks and 3 days" or "for ever".
export function parseLength(text) {
  const words = text.normalize("NFKC").toLowerCase().trim();
  if (/^(for ?)?ever$/.test(words)) return Infinity;
  let ms = 0;
  const rest = words.replace(/^an? /, "1 ").replace(/(\d*\.?\d+)\s*([a-z]+)[\s,]*(?:and\s+)?/g, (_, n, unit) => {
    ms += n * unitMs.find(([names]) => names.test(unit))?.[1];
    return "";
  });
  if (rest || !(ms >= 0)) throw new Error(`“${text}” is not a length of time such as 30m, 1 day or forever.`);
  return isForever(ms) ? Infinity : ms;
}

// sentence makes one of a message of the server's.
export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/[^.]$/, "$&.");

export const ago = (ms) => ms < 2000 ? "just now" : `${length(ms)} ago`;

// clock writes an instant in the viewer's zone, with its date unless that is today's.
export function clock(ms) {
  const at = new Date(ms);
  const today = at.toDateString() === new Date().toDateString();
  return at.toLocaleString("en-GB", today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}
