// Keeps what is typed in a field across reloads.

import { Draft, read, write } from "./drafts.ts";
import { showVersions } from "./versions.ts";

/** For a text. `onReplace` is called when one of the earlier versions in `box` is brought back. */
export function keepDraft(
  field: HTMLTextAreaElement,
  name: string,
  box: HTMLElement,
  onReplace?: () => void,
): Draft {
  const draft = new Draft(name, field.defaultValue);
  field.value = draft.load();
  field.addEventListener("input", () => draft.save(field.value));
  showVersions(box, draft, {
    get: () => field.value,
    set(text) {
      field.value = text;
      onReplace?.();
    },
  });
  return draft;
}

/** For a number or a few words, which have no earlier versions. */
export function keepValue(field: HTMLInputElement, name: string): HTMLInputElement {
  field.value = read(name) ?? field.defaultValue;
  field.addEventListener("input", () => {
    write(name, field.value === field.defaultValue ? null : field.value);
  });
  return field;
}
