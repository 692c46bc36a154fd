import type { Activity } from "../activity.ts";
import { element } from "../dom.ts";
import { keepDraft, keepValue } from "../fields.ts";
import { plural } from "../format.ts";
import { languageWorker, speedOf } from "../language/client.ts";
import type { Written } from "../language/worker.ts";
import type { Format } from "./panel.ts";
import { factList, kernelTable } from "./results.ts";

export function ggufFormat(activity: Activity): Format {
  const worker = languageWorker(activity);
  const box = element("textarea", { rows: "3", required: "" }, "Once upon a time");
  const versions = element("div", { class: "versions" });
  const count = element("input", { type: "number", min: "1", required: "", value: "32" });
  keepDraft(box, "model/prompt", versions);
  keepValue(count, "model/tokens");

  async function open(source: File, opening: AbortSignal): ReturnType<Format["open"]> {
    const { architecture, length, canChat } = await worker.run("describe", source, opening);
    return {
      about: factList("A language model", [
        ["Architecture", architecture],
        ["Context here", plural(length, "token")],
        ["Chat template", canChat ? "Yes" : "No"],
      ]),
      labels: [
        element("label", { class: "tall" }, "Prompt", box),
        versions,
        element("label", {}, "Tokens to write", count),
      ],
      async run(signal, show) {
        const [prompt, maxTokens] = [box.value, count.valueAsNumber];
        const reply = element("b", {});
        const text = [element("h3", {}, "Text"), element("p", { class: "text" }, prompt, reply)];
        const follow = (written: Written) => {
          if (!reply.isConnected) show(...text);
          reply.textContent = written.text;
          activity.report(speedOf(written), written.tokens / maxTokens);
        };
        const written = await worker.run("generate", { source, prompt, maxTokens }, signal, follow);
        follow(written);
        const profile = await worker.run("profile", { source, prompt }, signal);
        show(...text, ...kernelTable(`Kernels of ${plural(profile.tokens, "token")}`, profile));
        return `Wrote ${speedOf(written)}`;
      },
    };
  }
  return { open: ({ model }, signal) => open(model, signal), close: () => worker.close() };
}
