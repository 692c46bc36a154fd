import { Activity } from "../activity.ts";
import { byId, say } from "../dom.ts";
import { keepDraft, keepValue } from "../fields.ts";
import { plural } from "../format.ts";
import { languageWorker, speedOf } from "../language/client.ts";
import type { Message, Written } from "../language/worker.ts";
import { conversation } from "./conversation.ts";
import { onSourceChange, showSource, source } from "./source.ts";

const form = byId<HTMLFormElement>("chat-form");
const box = byId<HTMLTextAreaElement>("message");
const temperature = keepValue(byId<HTMLInputElement>("chat-temperature"), "chat/temperature");
const maxTokens = keepValue(byId<HTMLInputElement>("chat-tokens"), "chat/tokens");
const draft = keepDraft(box, "chat/message", byId("message-versions"));
const activity = new Activity("chat");
const model = languageWorker(activity);

function type(text: string): void {
  box.value = text;
  draft.save(text);
}

/** Puts a message that got no reply back in the box, before whatever was typed since. */
function takeBack(): void {
  const last = conversation.messages.at(-1);
  if (last?.role !== "user") return;
  type([last.content, box.value].filter(Boolean).join("\n"));
  conversation.show(conversation.messages.slice(0, -1));
  conversation.save();
}

function summary(written: Written): string {
  const forgotten = `The model had no room for the first ${plural(written.forgotten, "message")}.`;
  return [
    speedOf(written),
    written.ending === "length" ? "The reply reached its limit." : "",
    written.forgotten > 0 ? forgotten : "",
  ].join(" ");
}

async function send(signal: AbortSignal): Promise<void> {
  const messages: Message[] = [...conversation.messages, { role: "user", content: box.value }];
  conversation.show(messages);
  conversation.save();
  type("");
  const show = (written: Written) => {
    conversation.show([...messages, { role: "assistant", content: written.text }]);
    activity.report(summary(written).trim());
  };
  const options = { temperature: temperature.valueAsNumber, maxTokens: maxTokens.valueAsNumber };
  setBusy(true);
  try {
    show(await model.run("chat", { source: source(), messages, options }, signal, show));
  } finally {
    takeBack();
    conversation.save();
    setBusy(false);
    void showSource();
  }
}

function setBusy(isBusy: boolean): void {
  byId("chat-log").ariaBusy = isBusy ? "true" : null;
  // The reply belongs to this conversation, so no other may take its place.
  byId("chat-versions").inert = isBusy;
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (activity.isBusy) say(activity.status, "Wait for the reply, or stop it.");
  else if (!box.value.trim()) say(activity.status, "Type a message.");
  else void activity.run(send);
};
box.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
};
byId("chat-new").onclick = () =>
  activity.run(async () => {
    conversation.clear();
    say(activity.status, "This is a new conversation.");
    box.focus();
  });
onSourceChange(() =>
  activity.run(async () => {
    model.close();
    say(activity.status, await showSource());
  }),
);

conversation.open(takeBack);
takeBack();
say(activity.status, await showSource());
