// What the other scripts share. A user's text only ever becomes a text node, and never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// `element("p.faint", "text", child)` is a paragraph of the class "faint".
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children.filter(Boolean));
  return made;
}

function button(onclick, ...children) {
  return Object.assign(element("button", ...children), { type: "button", onclick });
}

const headerCell = (scope, ...children) => Object.assign(element("th", ...children), { scope });
const number = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const short = (text) => (text.length > 60 ? `${text.slice(0, 44)}…${text.slice(-15)}` : text);

// Letters that Unicode does not split into a plain letter and an accent.
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ" };

// Text as it is searched: without case or accents.
function folded(text) {
  const plain = text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "");
  return plain.replace(/[ßæœøłđıς]/g, (letter) => PLAIN_LETTERS[letter]);
}
