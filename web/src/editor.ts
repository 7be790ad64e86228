// The PromQL editor. Its errors are those of the server's own parser.
import { autocompletion, completionKeymap } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, insertNewlineAndIndent } from "@codemirror/commands";
import { HighlightStyle, bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, linter } from "@codemirror/lint";
import { EditorView, keymap, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { PromQLExtension } from "@prometheus-io/codemirror-promql";
import { post, request } from "./api.ts";
import { h } from "./dom.ts";
import { mistakeIn } from "./mistake.ts";

export interface Verdict {
  error?: string;
  range_vector?: boolean;
  selector?: boolean;
}

export async function check(query: string, signal: AbortSignal): Promise<Verdict> {
  return (await post<Verdict>("check_query", { query }, signal)).data;
}

const SUGGESTIONS_MAX = 2000;

const highlighting = HighlightStyle.define([
  { tag: tags.string, color: "var(--good)" },
  { tag: tags.number, color: "var(--warning)" },
  { tag: [tags.function(tags.variableName), tags.operatorKeyword, tags.modifier], color: "var(--accent)" },
  { tag: tags.comment, color: "var(--muted)" },
]);

const theme = EditorView.theme({
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", fontSize: "14px" },
  ".cm-content": { padding: "8px 4px", caretColor: "var(--text)" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-tooltip": { background: "var(--surface)", border: "1px solid var(--border)", color: "var(--text)" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--surface)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)", maxHeight: "18em" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "4px 8px" },
  ".cm-completionIcon": { display: "none" },
  ".cm-lintRange-error": { background: "var(--band)", textDecoration: "underline wavy var(--critical)" },
});

// A large fleet has more label values and series than anyone would scroll through.
function fetchSuggestions(path: RequestInfo, init?: RequestInit): Promise<Response> {
  const url = new URL(typeof path === "string" ? path : path.url, location.href);
  if (!url.pathname.includes("/__name__/")) url.searchParams.set("limit", String(SUGGESTIONS_MAX));
  return request(url.href, init);
}

export class Editor {
  readonly element = h("div", { class: "editor" });
  readonly #view: EditorView;

  constructor(text: string, run: () => void, signal: AbortSignal) {
    const promql = new PromQLExtension()
      .activateLinter(false)
      .setComplete({ remote: { url: ".", fetchFn: fetchSuggestions } });
    async function diagnose({ state }: EditorView): Promise<Diagnostic[]> {
      const query = state.doc.toString();
      // Running the query tells of a server that cannot be reached.
      const { error } = query.trim() ? await check(query, signal).catch((): Verdict => ({})) : {};
      return error === undefined ? [] : [{ ...mistakeIn(query, error), severity: "error" }];
    }
    const enter = () => {
      run();
      return true;
    };
    // Only in a shadow root does the editor style itself in a way that the page's policy allows.
    const root = this.element.attachShadow({ mode: "open", delegatesFocus: true });
    this.#view = new EditorView({
      doc: text,
      selection: { anchor: text.replaceAll("\r\n", "\n").length },
      root,
      parent: root,
      extensions: [
        keymap.of([{ key: "Enter", run: enter, shift: insertNewlineAndIndent }]),
        keymap.of([...defaultKeymap, ...historyKeymap, ...completionKeymap]),
        history(),
        bracketMatching(),
        autocompletion({ selectOnOpen: false }),
        linter(diagnose, { delay: 400 }),
        promql.asExtension(),
        syntaxHighlighting(highlighting),
        theme,
        placeholder("PromQL. Enter runs it, and Ctrl+Space completes."),
        EditorView.lineWrapping,
        EditorView.contentAttributes.of({ "aria-label": "PromQL query" }),
      ],
    });
    signal.addEventListener("abort", () => this.#view.destroy());
  }

  get text(): string {
    return this.#view.state.doc.toString();
  }

  focus(): void {
    this.#view.focus();
  }
}
