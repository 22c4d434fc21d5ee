// Reads the parts of a page as a person sees them.
const { execSync } = require("node:child_process");

/** The cells of each row that a list has in sight. */
exports.rows = (page, id) =>
  page.$$eval(`#${id} .row`, (rows) => rows.map((row) => [...row.children].map((cell) => cell.textContent)));

/** The same for all its rows, by scrolling. A cell is its tooltip where it has one. */
exports.allRows = (page, id) =>
  page.$eval(`#${id} .window`, (window) => {
    const rows = [];
    for (let top = 0; top < window.scrollHeight; top += window.clientHeight) {
      window.scrollTop = top;
      window.dispatchEvent(new Event("scroll"));
      for (const row of window.querySelectorAll(".row")) {
        rows[row.ariaPosInSet - 1] = [...row.children].map((cell) => cell.title || cell.textContent);
      }
    }
    return rows;
  });

/** The row under a list's cursor, in one line. */
exports.cursor = async (page, id) =>
  (await page.locator(`#${id} [aria-selected=true] > *`).allTextContents()).join(" ").replace(/\s+/g, " ").trim();

/** Opens the page anew at another address. */
exports.visit = async (page, hash) => {
  const url = `${page.url().split("#")[0]}#${hash}`;
  await page.goto("about:blank");
  await page.goto(url);
  await exports.loaded(page);
};

exports.loaded = (page) => page.waitForFunction(() => document.getElementById("status").textContent !== "Loading…");

exports.press = async (page, keys) => {
  for (const key of keys.split(" ")) await page.keyboard.press(key);
};

/** Presses Tab until an element has the focus. */
exports.tabTo = async (page, selector) => {
  for (let left = 60; left > 0; left--) {
    await page.keyboard.press("Tab");
    if (await page.$eval(selector, (wanted) => wanted === document.activeElement)) return;
  }
  throw new Error(`Tab never reaches ${selector}`);
};

/** What the command line says. */
exports.view = (words) => JSON.parse(execSync(`pmc-view ${words} --format json`, { stdio: "pipe", maxBuffer: 1 << 28 }));
