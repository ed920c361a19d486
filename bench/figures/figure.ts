// One measured quantity, and whether it meets its goal.

import { median } from "../timing.ts";

export type Unit = "/s" | "MB/s" | "s" | "ms" | "MB" | "KB" | "bytes" | "%";

/** So many times as good as the best of the others, or no more than an amount. */
export type Goal = { times: number } | { atMost: number };

export type Samples = Record<string, number[]>;

export type Figure = {
  name: string;
  unit: Unit;
  restante: number[];
  others: Samples;
  /** Above 1 where Restante is the better. */
  ratio?: number;
  goal?: Goal;
  met?: boolean;
};

export function figure(name: string, unit: Unit, restante: number[], goal: Goal | undefined, others: Samples): Figure {
  const own = median(restante);
  const ratios = Object.values(others).map((other) =>
    unit.endsWith("/s") ? own / median(other) : median(other) / own,
  );
  const ratio = ratios.length > 0 ? Math.min(...ratios) : undefined;
  let met: boolean | undefined;
  if (goal && "atMost" in goal) met = own <= goal.atMost;
  else if (goal && ratio !== undefined) met = ratio >= goal.times;
  return { name, unit, restante, others, ratio, goal, met };
}
