export type CsvField = string | number | null;

function field(value: CsvField): string {
  if (typeof value !== "string") return value === null ? "" : String(value);
  // A spreadsheet would run such text as a formula.
  const text = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** RFC 4180, with the mark by which spreadsheets know UTF-8. */
export function csv(rows: CsvField[][]): string {
  return `\uFEFF${rows.map((row) => `${row.map(field).join(",")}\r\n`).join("")}`;
}
