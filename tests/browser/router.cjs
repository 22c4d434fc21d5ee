// router.cjs FILE: searches the page of fbsd16-amd-rss.graph, and reads it on narrow screens.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");
const { cursor, rows, visit } = require("./page.cjs");

withPage(process.argv[2], async (page) => {
  await visit(page, "tab=functions");
  assert.match(await page.innerText("#timeless"), /has only sums of stacks, and no times/);
  assert.match(await page.innerText("#warnings"), /1404 sample.* limit of 16 frames/);
  const found = async (text) => {
    await page.fill("#search", text);
    return (await rows(page, "functions")).map((cells) => cells[4]);
  };
  assert.deepEqual(await found("[unknown]"), []);
  assert.deepEqual(await found("[cut]"), ["[cut]"]);
  assert.deepEqual(await found("ip_tryforward "), ["ip_tryforward"]);
  assert.deepEqual(await found("^ip6?_input$"), ["ip_input", "ip6_input"]);
  assert.deepEqual(await found("("), []);
  await found("ip_input");
  await page.click("#functions .row");
  await found("toeplitz");
  assert.equal(await page.innerText("#chosen"), "toeplitz_hash");
  await found("no such name");
  assert.equal(await page.isVisible("#details"), false);

  await visit(page, "tab=tree&function=ip_tryforward");
  assert.match(await cursor(page, "tree"), /ip_tryforward/);
  await visit(page, "tab=tree&function=toeplitz_hash");
  assert.match(await cursor(page, "tree"), /toeplitz_hash/);
  await visit(page, "tab=tree&function=memcpy_std");
  assert.match(await cursor(page, "tree"), /1,264/);
  await visit(page, "function=nosuch&pid=5");
  assert.match(await page.innerText("#chosen-costs"), /nosuch is not among those shown/);
  assert.match(await page.innerText("#warnings"), /no use for pid/);

  for (const width of [390, 760]) {
    await page.setViewportSize({ width, height: 800 });
    await visit(page, "tab=functions");
    const name = page.locator("#functions [title=netisr_dispatch_src]");
    await name.click();
    const isWhole = (cell) => cell.textContent === cell.title && cell.scrollWidth <= cell.clientWidth;
    const isInSight = (cell) => {
      const { x, y, height } = cell.getBoundingClientRect();
      return document.elementFromPoint(x + 5, y + height / 2) === cell;
    };
    for (const cell of [name, page.locator("#callers [title=ether_demux]")]) {
      assert.deepEqual([await cell.evaluate(isWhole), await cell.evaluate(isInSight)], [true, true], `${width} px`);
    }
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), true);
  }
});
