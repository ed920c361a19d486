// librdkafka's mock cluster, which speaks Kafka's protocol from memory. Each run gets a fresh one.

import { join } from "node:path";
import { Consumer, ListOffsetTimestamps, Producer, stringSerializers } from "@platformatic/kafka";
import { type Broker, DEAD, ORIGIN } from "./broker.ts";
import { Child, output, scratch } from "./processes.ts";

/** The mock keeps only the last 5 MB of a partition, so each is given about half of that. */
const ORDERS_PER_PARTITION = 2000;

export class Kafka {
  readonly #program: string;

  private constructor(program: string) {
    this.#program = program;
  }

  /** Against the librdkafka under LIBRDKAFKA_PREFIX, or else the system's. */
  static async build(): Promise<Kafka> {
    const [program, prefix] = [join(scratch("kafka"), "kafka-mock"), process.env.LIBRDKAFKA_PREFIX];
    const paths = prefix ? [`-I${prefix}/include`, `-L${prefix}/lib`, `-Wl,-rpath,${prefix}/lib`] : [];
    await output("cc", [join(import.meta.dirname, "kafka-mock.c"), "-o", program, ...paths, "-lrdkafka"]);
    return new Kafka(program);
  }

  /** With room in each topic for the bytes of so many orders. */
  async open(orders: number): Promise<Broker> {
    const partitions = Math.ceil(orders / ORDERS_PER_PARTITION);
    const child = new Child(this.#program, [`${partitions}`, DEAD, ORIGIN]);
    const address = () => /listening at (\S+)\n/.exec(child.printed)?.[1] ?? "";
    await child.ready(async () => address() !== "");
    const options = { clientId: "bench", bootstrapBrokers: [address()] };
    const producer = new Producer({ ...options, serializers: stringSerializers });
    const consumer = new Consumer({ ...options, groupId: "bench" });
    const offsets = async (topic: string, timestamp: bigint) => {
      const found = await consumer.listOffsets({ topics: [topic], timestamp });
      return [...found.values()].flat().reduce((sum, offset) => sum + Number(offset), 0);
    };
    let sent = 0;
    return {
      bridge: `kind = "kafka", brokers = "${address()}", topic = "${DEAD}"`,
      async deadLetter(events) {
        const messages = events.map(({ payload, error }) => {
          const n = sent++;
          const partition = n % partitions;
          const headers = {
            "__connect.errors.topic": ORIGIN,
            "__connect.errors.partition": `${partition}`,
            "__connect.errors.offset": `${n}`,
            "__connect.errors.exception.class.name": error.type,
            "__connect.errors.exception.message": error.message,
          };
          return { topic: DEAD, partition, key: `${n}`, value: JSON.stringify(payload), headers };
        });
        await producer.send({ messages });
      },
      // What the mock has dropped is before the earliest offset, and so is not counted.
      count: async (topic) =>
        (await offsets(topic, ListOffsetTimestamps.LATEST)) - (await offsets(topic, ListOffsetTimestamps.EARLIEST)),
      async [Symbol.asyncDispose]() {
        await Promise.all([producer.close(), consumer.close()]);
        await child.stop();
      },
    };
  }
}
