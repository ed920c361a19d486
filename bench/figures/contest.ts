// Runs contestants in turn, round after round, so that a slow spell of the machine falls on all of them.

import type { Rig } from "../rig.ts";
import type { Goal, Unit } from "./figure.ts";

/** A run's measurements. `seconds` is the time that the contest is about. */
type Outcome = { seconds: number };

type Contestants<T> = Record<string, () => Promise<T>>;

/** A peer that takes this many times as long as another cannot be the one to beat. */
const OUTRUN = 1.25;

export class Contest<T extends Outcome> {
  readonly #rig: Rig;
  readonly #peers: string[];
  readonly #outcomes: Record<string, T[]> = {};

  private constructor(rig: Rig, peers: string[]) {
    this.#rig = rig;
    this.#peers = peers;
  }

  /** `own` are the ways of using Restante. */
  static async run<T extends Outcome>(rig: Rig, own: Contestants<T>, peers: Contestants<T>, runs = rig.options.runs) {
    const contest = new Contest<T>(rig, rig.options.peers ? Object.keys(peers) : []);
    const outcomes = contest.#outcomes;
    const all = { ...own, ...peers };
    let names = [...Object.keys(own), ...contest.#peers];
    for (let round = 0; round < runs; round++) {
      for (const name of round % 2 === 0 ? names : names.toReversed()) {
        outcomes[name] = [...(outcomes[name] ?? []), await all[name]()];
      }
      const best = Math.min(...contest.#peers.map((peer) => outcomes[peer][0].seconds));
      for (const peer of contest.#peers.filter((peer) => outcomes[peer][0].seconds > OUTRUN * best)) {
        if (round === 0 && runs > 1) rig.notes.push(`${peer} ran once, being far behind the other peer.`);
        names = names.filter((name) => name !== peer);
      }
    }
    return contest;
  }

  /** Records one quantity of the contestant `own`, against each peer that has it. */
  record(name: string, unit: Unit, pick: (outcome: T) => number | undefined, goal?: Goal, own = "restante") {
    const samples = (contestant: string) => this.#outcomes[contestant].flatMap((outcome) => pick(outcome) ?? []);
    const others = this.#peers.map((peer) => [peer, samples(peer)] as const).filter(([, values]) => values.length > 0);
    this.#rig.record(name, unit, samples(own), goal, Object.fromEntries(others));
  }
}
