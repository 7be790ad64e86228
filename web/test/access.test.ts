import assert from "node:assert/strict";
import { test } from "node:test";
import { browse, drawnGraph, link, mapOf, region, settled } from "./browser.ts";
import { runKiln, samples, scratchFolder, startKiln } from "./kiln.ts";

test("a token signs in, and shows only what it may see", async () => {
  const data = scratchFolder();
  const open = await startKiln("serve", "--data", data);
  const now = Math.floor(Date.now() / 1000);
  await open.write(
    ["eu", "eu", "us"].flatMap((region, gpu) =>
      samples(now, 20, 15, () => ({ region, gpu, DCGM_FI_DEV_GPU_UTIL: 50 })),
    ),
  );
  await open.stop();
  const whole = runKiln("token", "create", "whole", "--role", "read", "--data", data);
  const narrow = runKiln("token", "create", "eu", "--role", "read", "--match", '{region="eu"}', "--data", data);
  const kiln = await startKiln("serve", "--data", data);

  await browse(
    `${kiln.url}/#/fleet?group=host`,
    async (page) => {
      async function signIn(secret: string): Promise<void> {
        await page.getByLabel("Token").fill(secret);
        await page.keyboard.press("Enter");
      }
      await signIn("wrong");
      await page.getByText("Kiln does not accept that token.").waitFor();
      await signIn(` ${whole} `);
      await mapOf(page, 3);
      await page.reload();
      await mapOf(page, 3);
      assert.equal(page.url(), `${kiln.url}/#/fleet?group=host`);
      assert.equal(await page.evaluate(() => localStorage.length), 0);
      await link(page, "Findings").click();
      await page.getByText(/^3 GPUs from/).waitFor();

      await page.getByRole("button", { name: "Sign out" }).click();
      await signIn(narrow);
      await page.getByText(/^2 GPUs from/).waitFor();
      await link(page, "Fleet").click();
      await mapOf(page, 2);
      await link(page, "Status").click();
      await region(page, "Tiers").getByText("You may not see this").waitFor();
      await settled(page);
      assert.match(await region(page, "Alerts").innerText(), /None is pending or firing/);
      assert.equal(await page.getByRole("alert").count(), 0);

      await link(page, "Explore").click();
      await page.getByRole("textbox").pressSequentially("DCGM");
      await page.getByRole("option", { name: "DCGM_FI_DEV_GPU_UTIL" }).click();
      await page.getByRole("button", { name: "Run" }).click();
      await drawnGraph(region(page, "Answer"));
      assert.match(await region(page, "Answer").innerText(), /2 series/);
    },
    [401, 403],
  );
});
