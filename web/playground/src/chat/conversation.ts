// The messages so far, on the page and in storage, where they are a draft whose text is JSON.

import { byId, element } from "../dom.ts";
import { Draft } from "../drafts.ts";
import type { Message } from "../language/worker.ts";
import { showVersions } from "../versions.ts";

const log = byId("chat-log");
const draft = new Draft("chat/conversation", "[]");
let messages: Message[] = [];

/** Text that is no conversation is shown as a reply, rather than dropped. */
function parse(text: string): Message[] {
  try {
    const parsed = JSON.parse(text);
    const isMessage = ({ role, content }: Message) =>
      (role === "user" || role === "assistant") && typeof content === "string";
    if (parsed.every(isMessage)) return parsed;
  } catch {}
  return [{ role: "assistant", content: text }];
}

/** Messages that have not changed keep their elements, and so the user's selection. */
function render(changed: Message[]): void {
  const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  const hasGrown = changed.length > messages.length;
  let same = 0;
  while (same < messages.length && messages[same] === changed[same]) same += 1;
  while (log.children.length > same) log.lastElementChild?.remove();
  for (const { role, content } of changed.slice(same)) {
    const who = element("b", {}, role === "user" ? "You" : "The model");
    log.append(element("div", { class: role }, who, element("span", {}, content)));
  }
  messages = changed;
  if (wasAtEnd || hasGrown) log.scrollTop = log.scrollHeight;
}

export const conversation = {
  get messages(): Message[] {
    return messages;
  },
  show: render,
  save: () => draft.save(JSON.stringify(messages)),
  /** The present one becomes an earlier conversation. */
  clear(): void {
    draft.replace("[]");
    render([]);
  },
  /** `onReplace` is called when an earlier conversation is brought back. */
  open(onReplace: () => void): void {
    render(parse(draft.load()));
    showVersions(byId("chat-versions"), draft, {
      title: "Earlier conversations",
      get: () => JSON.stringify(messages),
      set(text) {
        render(parse(text));
        onReplace();
      },
      readable: (text) =>
        parse(text)
          .map(({ content }) => content)
          .join("\n"),
    });
  },
};

// A reply is saved at its end, or when the page goes first.
addEventListener("visibilitychange", conversation.save);
addEventListener("pagehide", conversation.save);
// A hidden panel has no height to scroll.
new IntersectionObserver((_, observer) => {
  if (log.clientHeight === 0) return;
  log.scrollTop = log.scrollHeight;
  observer.disconnect();
}).observe(log);
