// Runs the real kiln, which KILN_PROGRAM names.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

export const ROOT = join(import.meta.dirname, "../..");
const PROGRAM = process.env.KILN_PROGRAM ?? join(ROOT, "build/kiln");

export type Event = Record<string, string | number>;

export interface Kiln {
  url: string;
  /** What it has printed on standard output. */
  output: () => string;
  write: (events: Event[]) => Promise<void>;
  stop: () => Promise<void>;
}

export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), "kiln-web-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export const runKiln = (...args: string[]): string => execFileSync(PROGRAM, args, { encoding: "utf8" }).trim();

/** It is stopped after the present test, or outside one after all. */
export async function startKiln(command: "serve" | "demo", ...args: string[]): Promise<Kiln> {
  const data = command === "serve" && !args.includes("--data") ? ["--data", scratchFolder()] : [];
  const quiet = ["--listen", "127.0.0.1:0", "--device", "cpu", "--doctor-interval", "0"];
  const child = spawn(PROGRAM, [command, ...quiet, ...data, ...args], { stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill();
    await exited;
  };
  after(stop);
  process.on("exit", () => child.kill());
  let [output, log] = ["", ""];
  child.stdout.on("data", (text: Buffer) => (output += text.toString()));
  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.on("data", (text: Buffer) => {
      const found = /listening on (\S+)\n/.exec((log += text.toString()))?.[1];
      if (found) resolve(found);
    });
    exited.then(() => reject(new Error(`kiln ended: ${log}`)), reject);
  });
  async function write(events: Event[]): Promise<void> {
    const body = JSON.stringify(events);
    const response = await fetch(`${url}/api/v1/events`, {
      method: "POST",
      body,
      headers: { "Content-Type": "application/json" },
    });
    assert.equal(response.status, 204, await response.text());
  }
  return { url, output: () => output, write, stop };
}

/** An event every `interval` seconds, the last at `end`. */
export function samples(end: number, count: number, interval: number, event: (i: number) => Event): Event[] {
  return Array.from({ length: count }, (_, i) => ({
    timestamp: 1000 * (end - (count - 1 - i) * interval),
    ...event(i),
  }));
}
