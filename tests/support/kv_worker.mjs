// Cloudflare's KV REST API, as a thin layer over Miniflare's real KV bindings, which enforce the
// limits on TTLs and sizes. It adds what Miniflare lacks: a token, 429s and stale reads.
const ROUTE = /^\/accounts\/\w+\/storage\/kv\/namespaces(?:\/(\w+)\/(values|keys|faults)\/?(.*))?$/;
const namespaces = new Map();

const ok = (result, more) => Response.json({ success: true, errors: [], result, ...more });
const fail = (status, code, message, headers) =>
  Response.json({ success: false, errors: [{ code, message }] }, { status, headers });

async function create(env) {
  const kv = env[`KV${namespaces.size % env.BINDINGS}`];
  const id = crypto.randomUUID().replaceAll("-", "");
  namespaces.set(id, { kv, calls: [], faults: {}, history: new Map(), lastWrite: new Map() });
  for (let page; (page = await kv.list()).keys.length; )
    await Promise.all(page.keys.map(({ name }) => kv.delete(name)));
  return ok({ id });
}

async function list({ kv, faults }, query) {
  const cursor = query.get("cursor");
  if (faults.empty_first_page && !cursor) return ok([], { result_info: { cursor: "start" } });
  const page = await kv.list({
    prefix: query.get("prefix"),
    cursor: cursor === "start" ? null : cursor,
    limit: faults.page_size,
  });
  return ok(faults.stale_by ? [] : page.keys, { result_info: { cursor: page.cursor ?? "" } });
}

async function value({ kv, faults, history, lastWrite }, method, name, query, body) {
  const past = history.get(name) ?? [];
  if (method === "GET") {
    const found = faults.stale_by
      ? past.at(-1 - faults.stale_by)
      : await kv.get(name, "arrayBuffer");
    return found ? new Response(found) : fail(404, 10009, "get: 'key not found'");
  }
  if (faults.one_write_a_second && Date.now() - lastWrite.get(name) < 1000)
    return fail(429, 10058, "too many writes to this key");
  lastWrite.set(name, Date.now());
  history.set(name, [...past.slice(-4), method === "PUT" ? body : null]);
  if (method === "DELETE") await kv.delete(name);
  else await kv.put(name, body, { expirationTtl: query.get("expiration_ttl") ?? undefined });
  return ok(null);
}

export default {
  async fetch(request, env) {
    const { pathname, searchParams } = new URL(request.url);
    const body = await request.arrayBuffer();
    if (request.headers.get("Authorization") !== `Bearer ${env.TOKEN}`)
      return fail(401, 10000, "Authentication error");
    const [matched, id, kind, name] = pathname.match(ROUTE) ?? [];
    if (!matched) return fail(404, 7003, "Could not route");
    if (!id) return create(env);
    const namespace = namespaces.get(id);
    if (!namespace) return fail(404, 10013, "namespace not found");
    if (kind === "faults") {
      if (request.method === "GET") return ok(namespace.calls.splice(0));
      namespace.faults = JSON.parse(new TextDecoder().decode(body));
      return ok(null);
    }
    namespace.calls.push(request.method);
    const { status, headers } = namespace.faults;
    if (status) return fail(status, 971, "refused", headers);
    try {
      return await (kind === "keys"
        ? list(namespace, searchParams)
        : value(namespace, request.method, decodeURIComponent(name), searchParams, body));
    } catch (error) {
      return fail(400, 10001, error.message);
    }
  },
};
