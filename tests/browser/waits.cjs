// waits.cjs FILE: finds who ends the waits in the page of tests/logs/pmcstat-rs/waits.pmclog.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");
const { allRows, press, visit } = require("./page.cjs");

withPage(process.argv[2], async (page) => {
  await visit(page, "event=wall&function=want_lock");
  assert.match(await page.innerText("#status"), /% runnable · .*% blocked/);
  const [[time, waker]] = await allRows(page, "wakers");
  assert.match(waker, /^holder \(\d+\): .*hold_lock/);
  assert.match(time, /^20\d ms$/);

  const track = page.locator("#tracks .row", { hasText: "contender" }).locator("canvas");
  await track.hover();
  assert.match(await page.innerText("#time-readout"), /contender \(\d+\): .*blocked .*; woken by holder/);
  assert.match(await page.innerText("#tracks .waker"), /^holder/);
  const middle = (canvas) => [...canvas.getContext("2d").getImageData(canvas.width / 2, canvas.height - 3, 1, 1).data];
  assert.deepEqual(await track.evaluate(middle), [90, 160, 240, 255]);

  await page.focus("#wakers .window");
  await press(page, "Enter");
  assert.match(await page.innerText("#chips"), /^thread holder/);

  await visit(page, "event=wall&time=0.05..0.1&function=want_lock&line=x.c:1");
  await page.focus("#sum");
  await press(page, "Shift+ArrowRight");
  assert.match(page.url(), /time=0\.05\.\.0\.10\d/);
  await page.click("#callers .row");
  assert.doesNotMatch(page.url(), /line=/);
});
