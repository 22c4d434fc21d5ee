// controls.cjs FILE: uses the page of the views' busy fixture by mouse, by its address and by keyboard.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");
const { cursor, loaded, press, rows, tabTo, visit } = require("./page.cjs");

const LEVEL = 18;
const status = (page) => page.innerText("#status");
const lines = async (page, id) => (await rows(page, id)).map((cells) => cells.join(" "));
const hash = (page) => decodeURIComponent(page.url().split("#")[1] ?? "");
const ALL = "Shares are of 100 samples of cycles";
const part = (count) => `Shares are of ${count} samples of cycles, ${count}.0% of all 100 samples`;

async function byMouse(page) {
  assert.equal(await status(page), ALL);
  assert.match(await page.innerText("#warnings"), /10.0% of samples have no name/);
  await page.click("#flame", { position: { x: 300, y: 2.5 * LEVEL } });
  assert.equal(await status(page), part(70));
  assert.match(await page.innerText("#chips"), /zoom to main › a/);
  await page.fill("#search", "^b$");
  assert.match(await status(page), /57.1% match, in 1 function$/);
  await page.click("#reset");

  await page.click("#tab-bottom-up");
  await page.click("#flame", { position: { x: 500, y: 1.5 * LEVEL } });
  assert.equal(await status(page), part(40));
  await page.click("#chips button");

  await page.click("#tab-functions");
  assert.equal((await lines(page, "functions"))[0], "40.0% 40 60.0% 60 b app.so");
  await page.click("#functions button:text('Total')");
  assert.equal((await lines(page, "functions"))[0], "0.0% 0 90.0% 90 main app.so");
  await page.click("#functions [title=b]");
  assert.deepEqual(await lines(page, "callers"), ["40.0% 40.0% a", "0.0% 20.0% main"]);
  assert.deepEqual(await lines(page, "callees"), ["20.0% 20.0% c"]);
  await page.click("#callers [title=main]");
  assert.deepEqual(await lines(page, "callees"), ["30.0% 70.0% a", "0.0% 20.0% b"]);
  await page.click("#callees [title=b]");
  await page.click("#focus");
  assert.equal(await status(page), part(60));
  await page.click("#hide");
  assert.equal((await lines(page, "functions"))[1], "66.7% 40 66.7% 40 a app.so");
  await page.click("#reset");

  const box = await page.locator("#sum").boundingBox();
  await page.mouse.move(box.x + 0.4 * box.width, box.y + 20);
  await page.mouse.down();
  await page.mouse.move(box.x + 0.6 * box.width, box.y + 20);
  await page.mouse.up();
  assert.equal(await status(page), part(30));
  assert.match(hash(page), /time=1\.\d+\.\.2\.\d+/);
  await page.click("#sum");
  assert.equal(await status(page), ALL);

  await page.click("#tracks [title='red (1)']");
  assert.equal(await status(page), part(40));
  await page.click("#reset");
  await page.selectOption("#label", "tenant=beta");
  assert.equal(await status(page), part(30));
  await page.click("#reset");
  await page.selectOption("#event", { index: 1 });
  assert.equal(await status(page), "Shares are of 7 samples of </script><script>alert(1)</script>");
  assert.equal(await page.isVisible("#warnings"), false);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.click("#theme");
  assert.notEqual(await background(), light);
}

async function byAddress(page) {
  await visit(page, "");
  await page.locator("#search").pressSequentially("main");
  await page.selectOption("#thread", "red (1)");
  await page.click("#flame", { position: { x: 300, y: 2.5 * LEVEL } });
  await page.click("#tab-tree");
  const seen = () => page.evaluate(() => [document.getElementById("search").value, document.body.innerText]);
  const last = await seen();
  await page.reload();
  await loaded(page);
  assert.deepEqual(await seen(), last);

  for (let step = 0; step < 3; step++) await page.goBack();
  assert.equal(hash(page), "search=main");
  await page.goBack();
  assert.deepEqual([await page.inputValue("#search"), await status(page)], ["", ALL]);
  await page.goForward();
  assert.deepEqual([await page.inputValue("#search"), await status(page)], ["main", `${ALL} · 90.0% match, in 1 function`]);

  await visit(page, "event=other&tab=functions&time=..0.5&process=800");
  assert.match(await page.innerText("#warnings"), /event=other, which this page does not have/);
  assert.equal(await status(page), "These filters leave nothing of the 100 samples of cycles.");
}

async function byKeyboard(page) {
  await visit(page, "");
  await tabTo(page, "#sum");
  await press(page, "End Shift+PageUp");
  assert.equal(await status(page), part(30));
  await press(page, "Backspace Tab ArrowDown Enter");
  assert.match(hash(page), /^(thread|cpu)=/);
  await press(page, "Enter");

  await tabTo(page, "#flame");
  await press(page, "ArrowDown ArrowDown ArrowRight");
  assert.equal(await page.innerText("#flame-readout"), "20.0% (20 samples): b in app.so");
  await press(page, "Enter");
  assert.equal(await status(page), part(20));
  await press(page, "Escape");
  assert.equal(await status(page), ALL);

  await press(page, "Shift+Tab ArrowRight ArrowRight Tab Home ArrowDown ArrowLeft ArrowDown");
  assert.equal(await cursor(page, "tree"), "20.0% 20 0.0% 0 ▾b app.so");
  assert.equal((await rows(page, "tree")).length, 5);
  await press(page, "Shift+Tab ArrowRight");
  await tabTo(page, "#functions .window");
  await press(page, "Home ArrowDown");
  assert.equal(await page.innerText("#chosen"), "a");
  await press(page, "Enter");
  assert.match(await page.innerText("#code-legend"), /70 samples in a and its calls/);
  await tabTo(page, "#callees .window");
  await press(page, "Enter");
  assert.equal(await page.innerText("#chosen"), "b");
  await press(page, "/ c");
  assert.match(await status(page), /20.0% match/);
}

withPage(process.argv[2], async (page) => {
  await loaded(page);
  for (const use of [byMouse, byAddress, byKeyboard]) await use(page);
});
