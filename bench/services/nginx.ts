// The receiver of retries, which answers 200 and logs each signed POST.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { readFile, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Child, freePort, scratch } from "./processes.ts";

export class Nginx {
  readonly url: string;
  /** What senders sign with. */
  readonly key = randomBytes(32);
  readonly #log: string;

  private constructor(url: string, log: string) {
    this.url = url;
    this.#log = log;
  }

  static async start(): Promise<Nginx> {
    const [prefix, port] = [scratch("nginx"), await freePort()];
    const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${kind};`);
    // As root, nginx would look for the group `nobody`, which Debian lacks.
    const config = `user root; daemon off; master_process off; pid pid; events { worker_connections 1000; }
      http {
        ${paths.join(" ")}
        map "$request_method $http_webhook_timestamp $http_webhook_signature" $signed { "~^POST [0-9]+ v1,.{44}$" 1; }
        log_format posts "$http_webhook_id $content_length";
        access_log posts.log posts buffer=256k flush=200ms if=$signed;
        keepalive_requests 10000000;
        server { listen 127.0.0.1:${port}; return 200; }
      }`;
    await writeFile(join(prefix, "nginx.conf"), config);
    await new Child("nginx", ["-p", prefix, "-e", "stderr", "-c", "nginx.conf"]).listening(port);
    return new Nginx(`http://127.0.0.1:${port}`, join(prefix, "posts.log"));
  }

  /** The signed POSTs since this was last called. */
  async take() {
    await sleep(500);
    const lines = (await readFile(this.#log, "utf8")).split("\n").slice(0, -1);
    await truncate(this.#log);
    const posts = lines.map((line) => line.split(" "));
    const bytes = posts.reduce((sum, [, length]) => sum + Number(length), 0);
    return { posts: posts.length, ids: new Set(posts.map(([id]) => id)).size, bytes };
  }

  async expect(count: number, bytes: number) {
    assert.deepEqual(await this.take(), { posts: count, ids: count, bytes });
  }
}
