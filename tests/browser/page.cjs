// page.cjs FILE: uses the page of the views' busy fixture as a person would.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");

withPage(process.argv[2], async (page) => {
  const status = () => page.innerText("#status");
  const rows = async (id) => (await page.locator(`#${id} tbody tr`).allInnerTexts()).map((row) => row.split("\t").join(" "));
  await page.getByText("100 samples", { exact: true }).waitFor();
  assert.equal((await rows("functions"))[0], "40.0% 60.0% b app.so");
  await page.click("summary");
  assert.match(await page.innerText("#health pre"), /Losses/);
  await page.click("summary");

  await page.click("[data-sort=total]");
  assert.equal((await rows("functions"))[0], "0.0% 90.0% main app.so");
  await page.click("#functions td[title=b]");
  assert.deepEqual([await rows("callers"), await rows("callees")], [["40.0% 40.0% a", "0.0% 20.0% main"], ["20.0% 20.0% c"]]);

  await page.click("#flame", { position: { x: 300, y: 2.5 * 17 } });
  assert.equal(await status(), "100 samples · zoomed to 70 samples in a");
  await page.fill("#search", "^b$");
  assert.match(await status(), /57.1% match/);
  await page.click("#reset");

  const box = await page.locator("#timeline").boundingBox();
  await page.mouse.move(box.x + 0.4 * box.width, box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + 0.6 * box.width, box.y + 20);
  await page.mouse.up();
  assert.match(await status(), /^30 samples · --time 1\.\d+\.\.2\.\d+$/);
  await page.click("#timeline");

  await page.selectOption("#thread", "red (1)");
  assert.equal(await status(), "40 samples");
  await page.click("#reset");
  await page.selectOption("#label", "tenant=beta");
  assert.equal(await status(), "30 samples");
  await page.click("#reset");
  await page.selectOption("#event", { index: 1 });
  assert.equal(await status(), "7 samples");
  assert.match(await page.innerText("#event"), /<script>/);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.click("#theme");
  assert.notEqual(await background(), light);
});
