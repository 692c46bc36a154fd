// What the user typed, kept as plain text across reloads. A browser may refuse storage, and the
// playground works without it.

const PREFIX = "situ-playground/1/";

export function loadDraft(name: string): string | null {
  try {
    return localStorage.getItem(PREFIX + name);
  } catch {
    return null;
  }
}

/** Keeps `text`, unless it is the `original`, which a later release may improve. */
export function saveDraft(name: string, text: string, original: string): void {
  try {
    if (text === original) localStorage.removeItem(PREFIX + name);
    else localStorage.setItem(PREFIX + name, text);
  } catch {
    // The text is still in the page.
  }
}
