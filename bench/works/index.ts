// Every work, in the order that they run.

import type { Rig } from "../rig.ts";
import { bridges } from "./bridges.ts";
import { audit, browse, pages } from "./browsing.ts";
import { busy } from "./busy.ts";
import { claims } from "./claims.ts";
import { download } from "./download.ts";
import { growth } from "./growth.ts";
import { csv, largeFiles, rows, smallFiles } from "./packages.ts";
import { batchReports, importFile, singleReports } from "./reports.ts";
import { retry } from "./retry.ts";
import { idle, purge, retention } from "./upkeep.ts";

export type Work = { name: string; about: string; run: (rig: Rig) => Promise<void>; onRequest?: boolean };

export const works: Work[] = [
  { name: "batches", about: "report 200,000 in batches of 1,000, two in flight", run: batchReports },
  { name: "singles", about: "report 20,000 one at a time from 16 callers, by HTTP and by SQL", run: singleReports },
  { name: "import", about: "import files of 1,000 and 200,000", run: importFile },
  { name: "retry", about: "retry 200,000 as signed POSTs, from preview to done", run: retry },
  { name: "rows", about: "750 MB of rows to a JSONL package in S3", run: rows },
  { name: "csv", about: "1 MB and 750 MB of rows as CSV", run: csv },
  { name: "small-files", about: "a package of 20,000 small files", run: smallFiles },
  { name: "large-files", about: "a package of 5 GB of large files", run: largeFiles },
  { name: "download", about: "download a package of 1 GB, whole and by range", run: download },
  // These share their entries, so the ones that change them come last.
  { name: "pages", about: "list, deep page and payload search at 1M entries", run: pages },
  { name: "browse", about: "login, other pages and previews, at 1,000 and 1M entries", run: browse },
  { name: "idle", about: "start-up, and the memory and processor time of an idle server", run: idle },
  { name: "audit", about: "the audit log with 1,000 and 1M records", run: audit },
  { name: "purge", about: "purge and restore 1,000 and 1M", run: purge },
  { name: "busy", about: "pages during a flood of reports, a bulk retry and an export", run: busy },
  { name: "retention", about: "expire 1,000 and 1M or more", run: retention },
  { name: "bridges", about: "drain 100,000 through each bridge, and replay them", run: bridges, onRequest: true },
  { name: "claims", about: "claims before and after five attempts on each of 1M", run: claims, onRequest: true },
  { name: "growth", about: "pages and memory at 10M entries; needs 45 GB of disk", run: growth, onRequest: true },
];
