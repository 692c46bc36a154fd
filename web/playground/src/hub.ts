// Where models are downloaded from.

/** `?hub=URL` in the page's address names a mirror of the Hugging Face Hub. */
export const hub = new URLSearchParams(location.search).get("hub") || "https://huggingface.co";

/** The address is absolute, so that it means the same in a worker. */
export function hubUrl(repository: string, file: string): string {
  const url = `${hub.replace(/\/+$/, "")}/${repository}/resolve/main/${file}`;
  return URL.canParse(url, location.href) ? new URL(url, location.href).href : url;
}
