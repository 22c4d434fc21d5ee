// look.cjs FILE: prints the milliseconds that a page takes to load, and that each control takes from
// the press until the browser has drawn its answer.
const { withPage } = require("./launch.cjs");
const { loaded } = require("./page.cjs");

withPage(process.argv[2], async (page) => {
  await loaded(page);
  const drawn = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))));
  console.log(await drawn(), "load");
  await page.evaluate(() => {
    const time = () => {
      const start = performance.now();
      window.answered = new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
    };
    for (const kind of ["click", "pointerup", "change", "input", "keydown"]) addEventListener(kind, () => window.answered ?? time(), true);
  });
  const drag = async () => {
    const { x, y, width } = await page.locator("#sum").boundingBox();
    await page.mouse.move(x + 0.2 * width, y + 9);
    await page.mouse.down();
    await page.mouse.move(x + 0.8 * width, y + 9);
    await page.mouse.up();
  };
  const click = (selector, position) => () => page.click(selector, { position });
  const controls = {
    zoom: click("#flame", { x: 200, y: 27 }),
    "zoom out": () => page.keyboard.press("Escape"),
    search: () => page.fill("#search", "alloc"),
    "search by regex": () => page.fill("#search", "^ll.*e$"),
    reset: click("#reset"),
    "range of time": drag,
    thread: () => page.selectOption("#thread", { index: 1 }),
    "reset again": click("#reset"),
    tracks: () => page.selectOption("#track-kind", "thread"),
    "bottom-up": click("#tab-bottom-up"),
    "zoom bottom-up": click("#flame", { x: 2, y: 27 }),
    "zoom out again": () => page.keyboard.press("Escape"),
    "call tree": click("#tab-tree"),
    table: click("#tab-functions"),
    sort: click("#functions button:text('Total')"),
    row: click("#functions .row:nth-child(3)"),
    focus: click("#focus"),
    hide: click("#hide"),
    "only the kernel": () => page.selectOption("#side", "kernel"),
    "reset once more": click("#reset"),
    code: click("#tab-code"),
  };
  for (const [name, use] of Object.entries(controls)) {
    await page.evaluate(() => (window.answered = null));
    await use();
    console.log(await page.evaluate(() => window.answered), name);
  }
});
