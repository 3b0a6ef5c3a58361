// CSV export (RFC 4180) for spreadsheets.

// A spreadsheet evaluates a cell that starts with one of these, even if it is quoted.
const FORMULA_PREFIX = /^(?:[\t\r\n]|[\s\p{C}]*[=+\-@＝＋－＠])/u;
const NEGATIVE_NUMBER = /^-\d+(\.\d+)?$/;

function formatCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = FORMULA_PREFIX.test(value) && !NEGATIVE_NUMBER.test(value);
  return `"${isFormula ? "'" : ""}${value.replaceAll('"', '""')}"`;
}

function downloadCsv(rows, fileName) {
  const lines = rows.map((cells) => `${cells.map(formatCell).join(",")}\r\n`);
  const link = document.createElement("a");
  // Excel reads a file as UTF-8 only if it starts with a byte order mark.
  link.href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  link.download = fileName;
  link.click();
  URL.revokeObjectURL(link.href);
}
