// What the works share: the options, the servers, data that is loaded once, and the figures so far.

import { type Figure, figure, type Goal, type Samples, type Unit } from "./figures/figure.ts";
import type { Options } from "./options.ts";
import { Restante } from "./restante/server.ts";
import { Minio } from "./services/minio.ts";
import { Nginx } from "./services/nginx.ts";
import { type Database, Postgres } from "./services/postgres.ts";

export class Rig {
  readonly options: Options;
  readonly postgres: Postgres;
  readonly figures: Figure[] = [];
  /** What a reader must know about the figures of the work under way. */
  readonly notes: string[] = [];
  readonly #shared = new Map<unknown, Promise<unknown>>();
  readonly #servers = new Set<Restante>();
  #kept?: Restante;

  private constructor(options: Options, postgres: Postgres) {
    this.options = options;
    this.postgres = postgres;
  }

  static async start(options: Options): Promise<Rig> {
    return new Rig(options, await Postgres.start());
  }

  /** Makes something at its first use, and keeps it to the end. */
  shared<T>(make: (rig: Rig) => Promise<T>): Promise<T> {
    if (!this.#shared.has(make)) this.#shared.set(make, make(this));
    return this.#shared.get(make) as Promise<T>;
  }

  minio = () => this.shared(Minio.start);
  nginx = () => this.shared(Nginx.start);

  scaled(full: number, least = 1): number {
    return Math.max(least, Math.round(full * this.options.scale));
  }

  /** How many events stand for `full` orders. */
  events(full: number): number {
    return this.scaled(full / this.options.shape.weight, 200);
  }

  /** A server on a database of its own, which is empty or a copy of `template`. Both go when it is disposed of. */
  async restante(config = "", template?: Database): Promise<Restante> {
    const database = await this.postgres.create(template);
    const server = await Restante.start(this.options.binary, database, config, async () => {
      const going = this.options.keep ? this.#kept : server;
      this.#kept = server;
      if (going && this.#servers.delete(going)) await going.remove();
    });
    this.#servers.add(server);
    return server;
  }

  record(name: string, unit: Unit, own: number | number[], goal?: Goal, others: Samples = {}) {
    this.figures.push(figure(name, unit, [own].flat(), goal, others));
  }

  directions(): string {
    const running = [...this.#servers].filter((server) => server.isRunning);
    return running.map((server) => server.directions()).join("\n\n");
  }
}
