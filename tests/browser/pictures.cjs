// pictures.cjs FLAME DIFF: searches the SVG of fbsd16-amd-rss.graph, and reads a diff's at 800 px.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");

const [flame, diff] = process.argv.slice(2);

async function search(page) {
  const matched = async (text) => {
    await page.evaluate((term) => (window.prompt = () => term), text);
    if ((await page.textContent("#search")) !== "Search") await page.click("#search");
    await page.click("#search");
    return page.textContent("#matched");
  };
  const widest = await page.evaluateHandle(() => {
    const groups = [...document.querySelectorAll("#frames g")].filter((own) => own.textContent.startsWith("iflib_rxeof "));
    return groups.sort((a, b) => b.getBBox().width - a.getBBox().width)[0];
  });
  await widest.click();
  assert.equal(await matched("rss"), "Matched: 18.5% of the zoom");
  await page.click("#unzoom");
  assert.equal(await page.textContent("#matched"), "Matched: 3.0%");
  assert.equal(await matched("^ip_input$"), "Matched: 8.0%");
  assert.match(await matched("samples"), /^Matched: 0\.\d%$/);
  assert.match(await matched("("), /^Matched: 0\.\d%$/);
  assert.equal(await matched("^all$"), "Matched: 0.0%");
}

async function readLegend(page) {
  await page.waitForFunction(() => document.querySelectorAll("#subtitle tspan").length > 2);
  const boxes = await page.$$eval("#subtitle tspan, #frames", (all) => all.map((own) => own.getBoundingClientRect().toJSON()));
  const frames = boxes.pop();
  for (const { left, right, bottom } of boxes) assert.ok(left >= 0 && right <= 800 && bottom <= frames.top + 4);
}

withPage(flame, search).then(() => withPage(diff, readLegend, { viewport: { width: 800, height: 900 } }));
