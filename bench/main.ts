// Times a release build beside its peers. `node bench/main.ts --help` lists the options and works.

import { writeFile } from "node:fs/promises";
import { describe } from "./figures/machine.ts";
import { table } from "./figures/table.ts";
import { readOptions } from "./options.ts";
import { Rig } from "./rig.ts";
import { removeAll } from "./services/processes.ts";
import { seconds } from "./timing.ts";

let isLeaving = false;

/** Whatever is under way fails once its servers are gone, so only the first reason to leave is told. */
async function leave(code: number, error?: unknown) {
  if (isLeaving) return;
  isLeaving = true;
  if (error) console.error(error);
  await removeAll();
  process.exit(code);
}

async function main() {
  const rig = await Rig.start(options);
  const machine = await describe(rig);
  const durations: Record<string, number> = {};
  console.log(Object.entries(machine).reduce((text, [name, value]) => `${text}${name}: ${value}\n`, ""));
  for (const work of options.works) {
    const first = rig.figures.length;
    console.log(`## ${work.name}: ${work.about}\n`);
    durations[work.name] = await seconds(() => work.run(rig));
    console.log(`${table(rig.figures.slice(first))}\n`);
    console.log(`${[...rig.notes.splice(0), `Took ${durations[work.name].toFixed(0)} s in all.`].join("\n")}\n`);
    await writeFile(options.out, JSON.stringify({ machine, durations, figures: rig.figures }, null, 2));
  }
  const missed = rig.figures.filter((figure) => figure.met === false);
  const goals = rig.figures.filter((figure) => figure.met !== undefined).length;
  console.log(`## Met ${goals - missed.length} of ${goals} goals\n`);
  if (missed.length > 0) console.log(`${table(missed)}\n`);
  if (options.scale !== 1) console.log("The goals are set for --scale 1.");
  console.log(`The raw figures are in ${options.out}`);
  if (!options.keep) return;
  console.log(`\n${rig.directions()}\n\nTo stop and remove it all: Ctrl-C, or kill ${process.pid}`);
  await new Promise(() => {});
}

const options = readOptions();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => leave(130));
process.on("uncaughtException", (error) => leave(1, error));
main().then(
  () => leave(0),
  (error) => leave(1, error),
);
