// A real OpenID provider on loopback, for the servers whose URLs are its arguments.
//
// It prints its port, and ends when its input does. `POST /fault/NAME` makes it misbehave.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

// Standard output is for the port alone.
console.info = console.warn = () => {};
const { default: Provider } = await import("oidc-provider");

const SECRET = "open sesame";
const GROUPS = { ann: ["staff", "admins"], bob: ["staff"], eve: ["guests"] };
let fault = "none";

function makeProvider(issuer) {
  const client = (id) => ({
    client_id: id,
    client_secret: SECRET,
    redirect_uris: process.argv.slice(2).map((url) => `${url}/-/oidc/callback`),
  });
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  return new Provider(issuer, {
    clients: [client("shorthop"), client("other")],
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    claims: { email: ["email"], profile: ["name"], groups: ["groups"] },
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, email: `${sub}@corp.example`, groups: fault === "no-groups" ? [] : GROUPS[sub] }),
    }),
  });
}

/** Asks who is there, believes the answer, and grants every scope. */
async function interact(request, response) {
  const person = new URL(request.url, issuer).searchParams.get("person");
  if (person === null) {
    response.setHeader("Content-Type", "text/html");
    response.end("<title>Provider</title><form><label>Person <input name=person></label><button>Go on</button></form>");
    return;
  }
  if (!(person in GROUPS)) {
    await provider.interactionFinished(request, response, { error: "access_denied", error_description: "<b>no</b>" });
    return;
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: person, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const consent = { grantId: await grant.save() };
  await provider.interactionFinished(request, response, { login: { accountId: person }, consent });
}

const server = createServer((request, response) => {
  if (request.url.startsWith("/fault/")) {
    fault = request.url.slice("/fault/".length);
    if (fault === "new-key") provider = makeProvider(issuer);
    response.end();
  } else if (fault === "down") {
    request.socket.destroy();
  } else if (request.url.startsWith("/interaction/")) {
    interact(request, response);
  } else {
    if (fault === "foreign-audience") {
      // The token is genuine, but is issued to the other client.
      request.url = request.url.replace("client_id=shorthop", "client_id=other");
      if (request.url === "/token") request.headers.authorization = `Basic ${btoa(`other:${SECRET}`)}`;
    }
    provider.callback()(request, response);
  }
});
await once(server.listen(0, "127.0.0.1"), "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
let provider = makeProvider(issuer);
console.log(server.address().port);
process.stdin.on("end", () => process.exit()).resume();
