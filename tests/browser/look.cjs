// look.cjs FILE [PICTURE [light|dark]]: prints the milliseconds that a page takes to load, and that
// its slowest control takes to answer.
const { withPage } = require("./launch.cjs");

const [file, picture, colorScheme] = process.argv.slice(2);
withPage(file, async (page) => {
  await page.locator("#functions tbody tr").first().waitFor();
  const loaded = await page.evaluate(() => performance.now());
  if (picture) await page.screenshot({ path: picture });
  const slowest = await page.evaluate(() => {
    const controls = ["#reset", "[data-sort=total]", "#functions tbody tr"];
    return Math.max(...controls.map((control) => {
      const start = performance.now();
      document.querySelector(control).click();
      return performance.now() - start;
    }));
  });
  console.log(loaded, slowest);
}, { colorScheme });
