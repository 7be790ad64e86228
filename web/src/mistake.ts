/** Positions in the query's string. */
export interface Mistake {
  from: number;
  to: number;
  message: string;
}

/** Finds the word that an error such as "1:12: parse error: …" points at. Its columns count bytes of UTF-8. */
export function mistakeIn(query: string, error: string): Mistake {
  const [, line, column, message] = /^(\d+):(\d+): (?:parse error: )?(.*)$/s.exec(error) ?? [];
  if (message === undefined) return { from: 0, to: query.length, message: error };
  const lines = query.split("\n");
  const above = lines.slice(0, Number(line) - 1).reduce((length, text) => length + text.length + 1, 0);
  const before = new TextEncoder().encode(lines[Number(line) - 1] ?? "").subarray(0, Number(column) - 1);
  const at = above + new TextDecoder("utf-8", { ignoreBOM: true }).decode(before).length;
  // At the end of the query, there is only its last character to mark.
  const from = Math.max(Math.min(at, query.trimEnd().length - 1), 0);
  return { from, to: from + (/^([\w:]+|.)/su.exec(query.slice(from))?.[0].length ?? 0), message };
}
