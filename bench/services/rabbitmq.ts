// One RabbitMQ node, and a fresh pair of durable classic queues for each run.

import { randomBytes, randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { connect } from "amqplib";
import { type Broker, DEAD, ORIGIN } from "./broker.ts";
import { Child, freePort, scratch } from "./processes.ts";

export class RabbitMq {
  readonly #url: string;

  private constructor(url: string) {
    this.#url = url;
  }

  static async start(): Promise<RabbitMq> {
    const [directory, password] = [scratch("rabbitmq"), randomBytes(16).toString("hex")];
    // Erlang would otherwise start an epmd that outlives the node.
    const epmdPort = await freePort();
    await new Child("epmd", ["-address", "127.0.0.1", "-port", `${epmdPort}`]).listening(epmdPort);
    const port = await freePort();
    const config = [
      `listeners.tcp.1 = 127.0.0.1:${port}`,
      "distribution.listener.interface = 127.0.0.1",
      "default_user = bench",
      `default_pass = ${password}`,
    ];
    await writeFile(join(directory, "rabbitmq.conf"), `${config.join("\n")}\n`);
    const env = {
      HOME: directory,
      ERL_EPMD_PORT: `${epmdPort}`,
      RABBITMQ_NODENAME: "bench@localhost",
      RABBITMQ_DIST_PORT: `${await freePort()}`,
      RABBITMQ_CONFIG_FILE: join(directory, "rabbitmq.conf"),
      RABBITMQ_ENABLED_PLUGINS_FILE: join(directory, "plugins"),
      RABBITMQ_MNESIA_BASE: join(directory, "data"),
      RABBITMQ_LOG_BASE: directory,
      RABBITMQ_LOGS: "-",
      // The script then becomes the node, so that killing the child kills the node.
      RUNNING_UNDER_SYSTEMD: "true",
    };
    const child = new Child("rabbitmq-server", [], { env });
    await child.ready(async () => child.printed.includes("Server startup complete"));
    return new RabbitMq(`amqp://bench:${password}@127.0.0.1:${port}`);
  }

  async open(): Promise<Broker> {
    const connection = await connect(this.#url);
    // A connection that is lost fails the next call, which reports it.
    connection.on("error", () => {});
    const channel = await connection.createConfirmChannel();
    for (const queue of [DEAD, ORIGIN]) await channel.assertQueue(queue, { durable: true });
    return {
      bridge: `kind = "rabbitmq", url = "${this.#url}", queue = "${DEAD}"`,
      async deadLetter(events) {
        for (const { event_type, payload, error } of events) {
          channel.sendToQueue(DEAD, Buffer.from(JSON.stringify(payload)), {
            persistent: true,
            messageId: randomUUID(),
            type: event_type,
            contentType: "application/json",
            headers: {
              "x-exception-message": error.message,
              "x-original-exchange": "",
              "x-original-routingKey": ORIGIN,
            },
          });
        }
        await channel.waitForConfirms();
      },
      count: async (queue) => (await channel.checkQueue(queue)).messageCount,
      async [Symbol.asyncDispose]() {
        for (const queue of [DEAD, ORIGIN]) await channel.deleteQueue(queue);
        await connection.close();
      },
    };
  }
}
