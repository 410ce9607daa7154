// Keys as people read and type them. A key's name on the page is also what the API takes as key_escaped.

import { html } from "./dom.js";

// A field would lose these characters, or they would reorder the text around them.
const unreadable = /^esc:|^\s|\s$|[\p{Cc}\p{Zl}\p{Zp}\u202a-\u202e\u2066-\u2069]/u;

// named gives an object of the API's, with its key's name as key.
export const named = (item) => ({ ...item, key: item.key && !unreadable.test(item.key) ? item.key : item.key_escaped });

// Other scripts spell with joiners and wide spaces. After ASCII, they would only make two keys look the same.
const disguised = /(?<![^ -~])([[\p{Default_Ignorable_Code_Point}\p{Zs}]--[ ]])/v;

const codePoint = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

export const keyCode = (name) => html("code", {},
  name.split(disguised).map((part, i) => i % 2 ? html("span", { class: "unseen", title: codePoint(part) }, part) : part));

const invisible = /\p{Default_Ignorable_Code_Point}/gu;
const folded = (text) => text.normalize("NFKC").replace(invisible, "").replace(/\s/g, "").toLowerCase();

const listed = new Map();

// noteKeys keeps the API's objects that one part of the page lists.
export const noteKeys = (part, items) => listed.set(part, items);

// lookalikes names a few keys that somebody who typed or pasted text may have meant.
export function lookalikes(text) {
  const bare = text.replace(invisible, "").trim().replace(/^["'“‘<]+|["'”’>,;.]+$/g, "");
  const plain = bare.replace(/^bearer\s+/i, "").normalize("NFKC");
  const wanted = folded(plain);
  const seen = [...listed.values()].flat().filter((item) => item.key && folded(item.key) === wanted).map((item) => named(item).key);
  return [...new Set([text.trim(), ...seen, bare, plain, plain.toLowerCase()])].filter((name) => name && name !== text).slice(0, 5);
}
