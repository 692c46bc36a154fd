// The list of a draft's earlier versions, under the field that edits it.

import { element } from "./dom.ts";
import { Draft, type Version } from "./drafts.ts";

const PREVIEW_CHARACTERS = 200;
const NOT_STORED = "This browser cannot store your text. Copy it before you leave the page.";

export interface Field {
  get(): string;
  set(text: string): void;
  title?: string;
  /** Gives the text to show of a version that is not stored as plain words. */
  readable?(text: string): string;
}

/** Fills `box`, and keeps it up to date until `signal` aborts. */
export function showVersions(
  box: HTMLElement,
  draft: Draft,
  field: Field,
  signal?: AbortSignal,
): void {
  const { title = "Earlier versions", readable = String } = field;
  const warning = element("p", { class: "status error", role: "alert" }, NOT_STORED);
  const list = element("ul", { "aria-label": title });
  const versions = element("div", {}, element("h3", {}, title), list);
  box.replaceChildren(warning, versions);

  function item(version: Version): HTMLElement {
    const bringBack = element("button", { type: "button" }, "Bring back");
    bringBack.onclick = () => {
      draft.replace(version.text);
      field.set(version.text);
    };
    const remove = element("button", { type: "button" }, "Delete");
    remove.onclick = () => confirm("Delete this version for good?") && draft.delete(version);
    const time = version.time.toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const telling = preview(readable(version.text), readable(field.get()));
    const about = element("span", {}, element("small", {}, time), telling);
    return element("li", { class: "row" }, about, bringBack, remove);
  }

  function update(): void {
    const others = draft.versions().filter(({ text }) => text !== field.get());
    list.replaceChildren(...others.map(item));
    versions.hidden = others.length === 0;
    warning.hidden = draft.isStored;
    box.hidden = versions.hidden && warning.hidden;
  }
  // The field has its new text only after the draft has.
  draft.addEventListener("change", () => queueMicrotask(update), { signal });
  update();
}

/** The first line that the present text lacks tells versions apart best. */
function preview(text: string, present: string): HTMLElement {
  const [lines, known] = [text.split("\n"), new Set(present.split("\n"))];
  const telling = lines.find((line) => line.trim() && !known.has(line)) ?? lines[0];
  return element("code", {}, telling.trim().slice(0, PREVIEW_CHARACTERS));
}
