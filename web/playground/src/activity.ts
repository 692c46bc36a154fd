// A panel's long work as its user sees it: a status, a progress bar and a Stop button.

import { byId, complain, say } from "./dom.ts";

export class Activity {
  readonly status: HTMLElement;
  readonly #progress: HTMLProgressElement;
  readonly #stop: HTMLButtonElement;
  #running?: { controller: AbortController; ended: Promise<void> };

  /** The page has `#ID-status`, `#ID-progress`, and `#ID-stop` after the button that starts it. */
  constructor(id: string) {
    this.status = byId(`${id}-status`);
    this.#progress = byId(`${id}-progress`);
    this.#stop = byId(`${id}-stop`);
    this.#stop.onclick = () => this.#running?.controller.abort();
  }

  get isBusy(): boolean {
    return this.#running !== undefined;
  }

  /** `share` is the part that is done, if that is known. */
  report(text: string, share?: number): void {
    if (this.status.textContent !== text) say(this.status, text);
    if (share === undefined) this.#progress.removeAttribute("value");
    else this.#progress.value = share;
  }

  /** Stops the job that is running, and then runs this one. A failure goes to the status. */
  run(job: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const [earlier, controller] = [this.#running, new AbortController()];
    earlier?.controller.abort();
    // The last failure would else seem to be this job's, until its first report.
    if (this.status.classList.contains("error")) say(this.status, "");
    const work = async () => {
      await earlier?.ended;
      try {
        controller.signal.throwIfAborted();
        await job(controller.signal);
      } catch (error) {
        if (controller.signal.aborted) say(this.status, "Stopped.");
        else complain(this.status, error);
      }
      if (this.#running?.controller !== controller) return;
      this.#running = undefined;
      this.#show();
    };
    this.#running = { controller, ended: work() };
    this.#show();
    return this.#running.ended;
  }

  #show(): void {
    // A disabled button would drop the keyboard's place.
    if (!this.isBusy && document.activeElement === this.#stop) {
      (this.#stop.previousElementSibling as HTMLElement).focus();
    }
    this.#progress.removeAttribute("value");
    this.#stop.disabled = this.#progress.hidden = !this.isBusy;
    // A screen reader then waits for the last word, and is spared each step.
    this.status.ariaBusy = this.isBusy ? "true" : null;
  }
}
