// What the user typed, kept as plain text across reloads. Only typing changes a draft for good:
// text that anything else replaces becomes an earlier version.

const PREFIX = "situ-playground/1/";

/** What the browser refused to store. It lasts as long as the page. */
const unstored = new Map<string, string | null>();

export function read(key: string): string | null {
  if (unstored.has(key)) return unstored.get(key) ?? null;
  try {
    return localStorage.getItem(PREFIX + key);
  } catch {
    return null;
  }
}

/** Tells whether the browser stored it. `null` removes the key. */
export function write(key: string, text: string | null): boolean {
  try {
    if (text === null) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, text);
    unstored.delete(key);
    return true;
  } catch {
    unstored.set(key, text);
    return false;
  }
}

function storedKeys(): string[] {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    return keys.map((key) => key.slice(PREFIX.length));
  } catch {
    return [];
  }
}

export interface Version {
  key: string;
  text: string;
  time: Date;
}

/** It sends `change` when its versions, or `isStored`, may have changed. */
export class Draft extends EventTarget {
  readonly #name: string;
  readonly #original: string;
  /** Each version has a key of its own, so that two tabs never write to one. */
  readonly #folder: string;
  /** The stored text, as this tab last read or wrote it. */
  #seen: string | null = null;
  /** Whether `#seen` was typed here, and is not yet a version. */
  #isOwn = false;

  constructor(name: string, original: string) {
    super();
    [this.#name, this.#original, this.#folder] = [name, original, `earlier/${name}/`];
    addEventListener("storage", ({ key }) => {
      if (key === PREFIX + name && this.#isOwn) {
        this.#isOwn = false;
        this.#setAside(this.#seen);
      }
      this.#announce();
    });
  }

  /** Whether all of its text would outlast the page. */
  get isStored(): boolean {
    const isMine = (key: string) => key === this.#name || key.startsWith(this.#folder);
    return ![...unstored].some(([key, text]) => text !== null && isMine(key));
  }

  load(): string {
    this.#seen = read(this.#name);
    return this.#seen ?? this.#original;
  }

  /** Keeps what was typed. The original is not stored, since a later release may improve it. */
  save(text: string): void {
    if (text === (this.#seen ?? this.#original)) return;
    const stored = read(this.#name);
    this.#overwrite(text, stored === this.#seen ? [] : [stored]);
    this.#isOwn = true;
  }

  /** Puts other text in its place, and keeps what was there as a version. */
  replace(text: string): void {
    this.#overwrite(text, [this.#seen, read(this.#name)]);
  }

  /** From the newest. */
  versions(): Version[] {
    const keys = new Set([...storedKeys(), ...unstored.keys()]);
    const versions = [...keys].flatMap((key) => {
      const text = key.startsWith(this.#folder) ? read(key) : null;
      const time = new Date(Number.parseInt(key.slice(this.#folder.length)));
      return text === null ? [] : [{ key, text, time }];
    });
    return versions.sort((a, b) => Number(b.time) - Number(a.time));
  }

  delete({ key }: Version): void {
    write(key, null);
    this.#announce();
  }

  #overwrite(text: string, replaced: (string | null)[]): void {
    const areSafe = replaced.map((old) => old === text || this.#setAside(old)).every(Boolean);
    this.#seen = text === this.#original ? null : text;
    // With no room for the old text, the stored draft must stay.
    if (areSafe) write(this.#name, this.#seen);
    else unstored.set(this.#name, this.#seen);
    this.#announce();
  }

  #setAside(text: string | null): boolean {
    if (!text) return true;
    const known = this.versions().find((version) => version.text === text);
    return write(known?.key ?? `${this.#folder}${Date.now()}-${Math.random()}`, text);
  }

  #announce(): void {
    this.dispatchEvent(new Event("change"));
  }
}
