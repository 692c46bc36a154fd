// Keeps a copy of the page, for visits with no network. `plugin.js` puts FILES and VERSION before it.

/** Copies of the playground in other folders share the origin's caches. */
const PREFIX = `situ-playground-page ${registration.scope} `;
const CACHE = PREFIX + VERSION;
const PAGE = new URL("index.html", location.href).href;
const ASSETS = FILES.map((file) => new URL(file, location.href).href);
/** The shader bench is large and few visits need it, so it is kept only once it is used. */
const EARLY = ASSETS.filter((url) => !/shader_bench.*\.wasm$/.test(url));
const PATIENCE_MS = 4000;

async function store() {
  const cache = await caches.open(CACHE);
  await cache.addAll([new Request(PAGE, { cache: "no-cache" }), ...EARLY]);
  await skipWaiting();
}

async function deleteOlder() {
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  }
  await clients.claim();
}

function stored(url) {
  return caches.match(url, { cacheName: CACHE, ignoreVary: true });
}

/** The network comes first, so that a new release shows at once, unless it fails or is silent. */
async function page(request) {
  const copy = await stored(PAGE);
  if (!copy) return fetch(request);
  const silence = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
  const fresh = await Promise.race([fetch(request), silence]).catch(() => {});
  // A navigation refuses a response that was redirected, as many servers do with `index.html`.
  return fresh?.status < 500 ? fresh : new Response(copy.body, copy);
}

/** Its name holds a hash of its content, so a copy is never stale. */
async function asset(request) {
  const copy = await stored(request.url);
  const response = copy ?? (await fetch(request));
  if (!copy && response.ok) await (await caches.open(CACHE)).put(request.url, response.clone());
  return response;
}

addEventListener("install", (event) => event.waitUntil(store()));
addEventListener("activate", (event) => event.waitUntil(deleteOlder()));
addEventListener("fetch", (event) => {
  const [url] = event.request.url.split(/[?#]/);
  if (url === PAGE || url === registration.scope) event.respondWith(page(event.request));
  else if (ASSETS.includes(url)) event.respondWith(asset(event.request));
});
