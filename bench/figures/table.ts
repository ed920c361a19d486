// Figures as a Markdown table.

import { median } from "../timing.ts";
import type { Figure, Unit } from "./figure.ts";

export function number(value: number): string {
  return value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

function amount(value: number, unit: Unit): string {
  return `${number(value)}${unit === "/s" || unit === "%" ? "" : " "}${unit}`;
}

function row({ name, unit, restante, others, ratio, goal, met }: Figure): string[] {
  const cell = (samples: number[]) => `${amount(median(samples), unit)} (${samples.length})`;
  const against = Object.entries(others).map(([other, samples]) => `${other} ${cell(samples)}`);
  return [
    name,
    cell(restante),
    against.join(", "),
    ratio === undefined ? "" : `${ratio.toFixed(2)}×`,
    goal === undefined ? "" : "times" in goal ? `${goal.times.toFixed(2)}×` : `≤ ${amount(goal.atMost, unit)}`,
    met === undefined ? "" : met ? "met" : "MISSED",
  ];
}

export function table(figures: Figure[]): string {
  const rows = [["Median (of runs)", "Restante", "Against", "Ratio", "Goal", "Result"], ...figures.map(row)];
  const widths = rows[0].map((_, column) => Math.max(...rows.map((cells) => cells[column].length)));
  const lines = rows.map((cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`);
  return lines.toSpliced(1, 0, `|${widths.map((width) => "-".repeat(width + 2)).join("|")}|`).join("\n");
}
