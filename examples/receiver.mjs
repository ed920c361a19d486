// @ts-check
// A receiver for a source whose destination is `http`. It checks each delivery's signature.
// Usage: WEBHOOK_SECRET=whsec_... [PORT=9000] node receiver.mjs
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const secret = process.env.WEBHOOK_SECRET;
if (!secret) throw new Error("WEBHOOK_SECRET is not set");
const key = Buffer.from(secret.replace(/^whsec_/, ""), "base64");

/**
 * @param {import("node:http").IncomingHttpHeaders} headers
 * @param {Buffer} body
 */
function isSigned(headers, body) {
  const timestamp = headers["webhook-timestamp"];
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300;
  const mac = createHmac("sha256", key).update(`${headers["webhook-id"]}.${timestamp}.`).update(body);
  const expected = Buffer.from(`v1,${mac.digest("base64")}`);
  const given = `${headers["webhook-signature"]}`.split(" ").map((each) => Buffer.from(each));
  return isFresh && given.some((each) => each.length === expected.length && timingSafeEqual(each, expected));
}

createServer(async (request, response) => {
  try {
    const body = await buffer(request);
    if (!isSigned(request.headers, body)) return response.writeHead(401).end();
    // Your consumer goes here. An exception fails the attempt.
    console.log("entry", request.headers["restante-entry"], body.toString());
    return response.writeHead(204).end();
  } catch (error) {
    return response.writeHead(500).end(String(error));
  }
}).listen(Number(process.env.PORT ?? 9000), "127.0.0.1");
