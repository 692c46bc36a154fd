// A static server on 127.0.0.1, which browsers trust enough to give WebGPU.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, normalize } from "node:path";

const TYPES = {
  ".css": "text/css",
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript",
  ".json": "application/json",
  ".mjs": "text/javascript",
  ".svg": "image/svg+xml",
  ".wasm": "application/wasm",
};

/**
 * Serves `routes` on a free port. A key is the start of a path, and the longest that fits wins. Its
 * value is a folder, or a function of the request and the response. `routes` may change later.
 */
export async function serve(routes) {
  const server = createServer(async (request, response) => {
    try {
      const path = normalize(decodeURIComponent(request.url.split("?")[0]));
      const fitting = Object.keys(routes).filter((start) => path.startsWith(start));
      const start = fitting.reduce((a, b) => (b.length > a.length ? b : a));
      if (typeof routes[start] === "function") return await routes[start](request, response);
      const file = join(
        routes[start],
        path.slice(start.length),
        path.endsWith("/") ? "index.html" : "",
      );
      const body = await readFile(file);
      const type = TYPES[extname(file)] ?? "application/octet-stream";
      response.writeHead(200, { "content-type": type, "content-length": body.length }).end(body);
    } catch {
      if (!response.headersSent) response.writeHead(404);
      response.end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { url: `http://127.0.0.1:${server.address().port}`, routes, close };
}
