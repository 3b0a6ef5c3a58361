// The report's controls. The URL's fragment holds their state, and every change renders from it.

const PAGE_SIZE = 50;
const FILTER_IDS = ["search", "filter", "label"];
const CONTROL_IDS = [...FILTER_IDS, "order"];
const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const { entries, texts, extraColumns } = JSON.parse(getElement("data").textContent);
entries.forEach((entry, index) => (entry.rowNumber = index + 1));
const MENU_PREDICATES = {
  filter: (entry, value) => !value || entry.filters.includes(value),
  label: (entry, value) => !value || entry.label === value,
};
const highlight = new Highlight();
CSS.highlights.set("search", highlight);
// The first search computes these.
let normalizedTexts, normalizedFields;
// The filtered and sorted entries, and the number of the visible page, from 1.
let matches = entries;
let pageNumber = 1;

function searchEntries(patterns) {
  if (!patterns.length) return entries;
  normalizedTexts ??= texts.map(normalizeText);
  normalizedFields ??= entries.map(({ fields, extraValues }) => {
    const values = [...Object.values(fields), ...extraValues];
    return normalizeText(values.filter((value) => typeof value === "string").join("\0"));
  });
  return patterns.reduce((candidates, pattern) => {
    const textMask = normalizedTexts.map((text) => text.search(pattern) >= 0);
    return candidates.filter(
      (entry) =>
        textMask[entry.textIndex] || normalizedFields[entry.rowNumber - 1].search(pattern) >= 0,
    );
  }, entries);
}

function applyMenu(id, candidates, value = getElement(id).value) {
  return candidates.filter((entry) => MENU_PREDICATES[id](entry, value));
}

/** Append to each option of the menu `id` the number of `candidates` that it would show. */
function updateCounts(id, candidates) {
  for (const option of getElement(id).options) {
    option.dataset.title ??= option.textContent;
    const count = applyMenu(id, candidates, option.value).length;
    option.textContent = `${option.dataset.title} (${formatCount(count)})`;
  }
}

function updateMatches() {
  const searchResults = searchEntries(parseQuery(getElement("search").value));
  const filtered = applyMenu("filter", searchResults);
  updateCounts("filter", applyMenu("label", searchResults));
  updateCounts("label", filtered);
  matches = applyMenu("label", filtered);
  const direction = { ascending: 1, descending: -1 }[getElement("order").value];
  const getConfidence = (entry) => entry.fields.confidence ?? 0;
  if (direction) matches.sort((a, b) => direction * (getConfidence(a) - getConfidence(b)));
}

/** Return the URL fragment for the controls' values and the other `parameters`. */
function buildFragment(parameters) {
  const pairs = [...CONTROL_IDS.map((id) => [id, getElement(id).value]), ...Object.entries(parameters)];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value))}`;
}

function createCard(entry) {
  const template = document.createElement("template");
  // The templates have escaped each card's text.
  template.innerHTML = entry.html;
  const card = template.content.firstElementChild;
  const link = document.createElement("a");
  link.className = "permalink";
  link.href = buildFragment({ row: entry.rowNumber });
  link.textContent = `Row ${entry.rowNumber}`;
  link.title = "Link to this row";
  card.id = `row-${entry.rowNumber}`;
  card.prepend(link);
  return card;
}

function showRange(startIndex, endIndex) {
  getElement("count").value = matches.length
    ? `${formatCount(startIndex + 1)}–${formatCount(endIndex)} of ${formatCount(matches.length)}`
    : "No rows match";
}

function getPageRange() {
  return [(pageNumber - 1) * PAGE_SIZE, Math.min(pageNumber * PAGE_SIZE, matches.length)];
}

function renderPage(requestedNumber) {
  const pageCount = Math.max(Math.ceil(matches.length / PAGE_SIZE), 1);
  pageNumber = Math.min(Math.max(Math.trunc(requestedNumber) || 1, 1), pageCount);
  const cards = matches.slice(...getPageRange()).map(createCard);
  getElement("cards").replaceChildren(...cards);
  const patterns = parseQuery(getElement("search").value);
  highlight.clear();
  if (patterns.length) cards.forEach((card) => highlightMatches(card, patterns, highlight));
  showRange(...getPageRange());
  Object.assign(getElement("page"), { value: pageNumber, max: pageCount });
  getElement("page-count").textContent = formatCount(pageCount);
  getElement("previous").disabled = pageNumber === 1;
  getElement("next").disabled = pageNumber === pageCount;
  getElement("next").parentElement.hidden = pageCount === 1;
  getElement("export").disabled = !matches.length;
  getElement("clear").disabled = FILTER_IDS.every((id) => !getElement(id).value);
  getElement("notice").textContent = "";
}

function clearFilters() {
  for (const id of FILTER_IDS) getElement(id).value = "";
  updateMatches();
}

function showRow(rowParameter) {
  const entry = entries[Number(rowParameter) - 1];
  if (entry && !matches.includes(entry)) clearFilters();
  renderPage(matches.indexOf(entry) / PAGE_SIZE + 1);
  if (!entry) {
    const rowCount = formatCount(entries.length);
    getElement("notice").textContent = `There is no row ${rowParameter}: the last is ${rowCount}.`;
    scrollTo(0, 0);
    return;
  }
  const card = getElement(`row-${entry.rowNumber}`);
  card.classList.add("linked");
  card.scrollIntoView();
}

function restoreState() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  for (const id of CONTROL_IDS) {
    const control = getElement(id);
    control.value = parameters.get(id) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  updateMatches();
  if (parameters.has("row")) showRow(parameters.get("row"));
  else renderPage(parameters.get("page"));
}

/** Render the page `requestedNumber` from its first card, and record the state in the URL. */
function navigate(requestedNumber, historyMethod = "pushState") {
  const isScrolled = getElement("legend").getBoundingClientRect().top < 0;
  renderPage(requestedNumber);
  if (isScrolled) scrollTo(0, 0);
  const fragment = buildFragment({ page: pageNumber > 1 && pageNumber });
  if (fragment !== (location.hash || "#")) history[historyMethod](null, "", fragment);
}

function changePage(requestedNumber) {
  navigate(requestedNumber);
  getElement("cards").focus({ preventScroll: true });
}

function exportMatches() {
  const fieldNames = ["row", ...Object.keys(entries[0].fields)];
  const extraNames = extraColumns.map((name) => (fieldNames.includes(name) ? `input_${name}` : name));
  const rows = matches.map((entry) => [entry.rowNumber, ...Object.values(entry.fields), ...entry.extraValues]);
  const stem = location.pathname.split("/").at(-1).replace(/\.html?$/i, "") || "report";
  downloadCsv([[...fieldNames, ...extraNames], ...rows], `${decodeURIComponent(stem)}-rows.csv`);
}

getElement("controls").addEventListener("input", (event) => {
  updateMatches();
  // Typing a query adds one history entry, not one per character.
  const isEdit = event.target.id === "search" && new URLSearchParams(location.hash.slice(1)).has("search");
  navigate(1, isEdit ? "replaceState" : "pushState");
});
getElement("controls").addEventListener("submit", (event) => event.preventDefault());
getElement("clear").addEventListener("click", () => {
  clearFilters();
  changePage(1);
});
getElement("previous").addEventListener("click", () => changePage(pageNumber - 1));
getElement("next").addEventListener("click", () => changePage(pageNumber + 1));
getElement("page").addEventListener("change", (event) => navigate(event.target.value || pageNumber));
getElement("export").addEventListener("click", exportMatches);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== getElement("search")) {
    event.preventDefault();
    getElement("search").focus();
  }
});
// Printing includes the other pages. The visible cards stay, so their open folds are printed open.
let printedCards = [];
addEventListener("beforeprint", () => {
  if (printedCards.length) return;
  const [startIndex, endIndex] = getPageRange();
  const [earlier, later] = [matches.slice(0, startIndex), matches.slice(endIndex)].map((group) => group.map(createCard));
  const firstVisible = getElement("cards").firstElementChild;
  earlier.forEach((card) => firstVisible.before(card));
  later.forEach((card) => getElement("cards").append(card));
  printedCards = [...earlier, ...later];
  showRange(0, matches.length);
});
addEventListener("afterprint", () => {
  printedCards.splice(0).forEach((card) => card.remove());
  showRange(...getPageRange());
});
addEventListener("hashchange", restoreState);
restoreState();
