// Small helpers for the page. Strings only ever become text nodes, never markup.

/** The element of index.html with this id. */
export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found as T;
}

/** Makes an element. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Record<string, string>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** Fills a `<dl>`. */
export function showFacts(list: HTMLElement, facts: Record<string, string> | string[][]): void {
  const pairs = (Array.isArray(facts) ? facts : Object.entries(facts)).flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ]);
  list.replaceChildren(...pairs);
}

export function say(status: HTMLElement, text: string): void {
  status.textContent = text;
  status.classList.remove("error");
}

export function complain(status: HTMLElement, error: unknown): void {
  // The engine's advice, to reopen the device, is for the page and not for its user.
  status.textContent = isDeviceLost(error) ? "The GPU was lost. Start again." : messageOf(error);
  status.classList.add("error");
}

export function isDeviceLost(error: unknown): boolean {
  return (error as { kind?: string } | null)?.kind === "DeviceLost";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Lets the browser paint and handle input. Unlike a timer, it is not slowed in a hidden tab. */
export function breathe(): Promise<void> {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

/** Makes `button` start `job`, and stop it when pressed again. A failure goes to `status`. */
export function toggles(
  button: HTMLElement,
  status: HTMLElement,
  job: (signal: AbortSignal) => Promise<void>,
): void {
  const label = button.textContent;
  let running: AbortController | undefined;
  button.onclick = async () => {
    if (running) return running.abort();
    running = new AbortController();
    button.textContent = "Stop";
    say(status, "");
    try {
      await job(running.signal);
    } catch (error) {
      if (running.signal.aborted) say(status, "Stopped.");
      else complain(status, error);
    }
    running = undefined;
    button.textContent = label;
  };
}
