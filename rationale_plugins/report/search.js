"use strict";
// Text search that ignores case, accents and the style of quotation marks and dashes.

// The diacritics of Latin, Greek, Cyrillic, Hebrew and Arabic, and invisible characters.
const IGNORED_CHARACTERS = /[\u0300-\u036f\u0591-\u05bd\u064b-\u0652\p{Cf}]/gu;
// Characters that Unicode normalization does not decompose.
const REPLACEMENTS = {
  "‘": "'", "’": "'", "‚": "'", "ʼ": "'", "′": "'",
  "“": '"', "”": '"', "„": '"', "«": '"', "»": '"',
  "‐": "-", "‒": "-", "–": "-", "—": "-", "−": "-",
  ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i", ς: "σ",
};
const REPLACED_CHARACTERS = new RegExp(`[${Object.keys(REPLACEMENTS).join("")}]`, "g");

function normalizeText(text) {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(IGNORED_CHARACTERS, "")
    .replace(REPLACED_CHARACTERS, (character) => REPLACEMENTS[character]);
}

/** Return a pattern over normalized text for each word and each quoted phrase of `query`. */
function parseQuery(query) {
  const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return [...normalizeText(query).matchAll(/"([^"]*)"?|[^\s"]+/g)]
    .map(([term, phrase]) => (phrase ?? term).trim())
    .filter(Boolean)
    .map((term) => new RegExp(escapePattern(term).replace(/\s+/g, "\\s+"), "g"));
}

/** Return the normalized text of `element`, and the DOM position of each of its code units. */
function indexText(element) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const positions = [];
  let text = "";
  for (let node; (node = walker.nextNode()); ) {
    // Scores and link numbers interrupt a phrase, and are no part of the input.
    if (node.parentElement.closest("sup, .number")) continue;
    // A combining mark stays with its base character, so that a range covers both.
    for (const { 0: characters, index } of node.data.matchAll(/[^]\p{M}*/gu)) {
      const normalized = normalizeText(characters);
      const position = { node, start: index, end: index + characters.length };
      for (let count = 0; count < normalized.length; count++) positions.push(position);
      text += normalized;
    }
  }
  return { text, positions };
}

/** Add the matches of `patterns` in `card` to `highlight`, and count them in each fold. */
function highlightMatches(card, patterns, highlight) {
  const selector = "h2, h3, .text, .result, .fact > :not(.name), summary > bdi";
  const indexes = [...card.querySelectorAll(selector)].map(indexText);
  const matchCounts = new Map();
  for (const pattern of patterns) {
    // For each match, the fold that contains it, or null if it is visible.
    const folds = [];
    for (const { text, positions } of indexes) {
      for (const { 0: match, index } of text.matchAll(pattern)) {
        const [first, last] = [positions[index], positions[index + match.length - 1]];
        highlight.add(
          new StaticRange({
            startContainer: first.node,
            startOffset: first.start,
            endContainer: last.node,
            endOffset: last.end,
          }),
        );
        folds.push(first.node.parentElement.closest(".fold > :not(summary)")?.parentElement ?? null);
      }
    }
    if (folds.length && !folds.includes(null)) folds[0].open = true;
    for (const fold of folds.filter(Boolean)) matchCounts.set(fold, (matchCounts.get(fold) ?? 0) + 1);
  }
  for (const [fold, count] of matchCounts) {
    fold.firstElementChild.dataset.matches = count === 1 ? "1 match" : `${count} matches`;
  }
}
