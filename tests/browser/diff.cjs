// diff.cjs FILE INPUTS: the page of a comparison has what the command line says of those inputs.
const assert = require("node:assert/strict");
const { execSync } = require("node:child_process");
const { withPage } = require("./launch.cjs");
const { allRows, loaded, press, tabTo, view } = require("./page.cjs");

const [file, inputs] = process.argv.slice(2);

withPage(file, async (page) => {
  await loaded(page);
  const text = execSync(`pmc-view diff ${inputs} --limit 0`, { stdio: "pipe" }).toString().split("\n");
  const { rows, before_inputs: before, after_inputs: after } = view(`diff ${inputs}`);
  assert.equal(await page.innerText("#status"), text[0]);
  assert.deepEqual(await page.locator("#sides b").allInnerTexts(), [before.join(", "), after.join(", ")]);
  const shown = await allRows(page, "changes");
  const words = (line) => line.trim().split(/\s+/).join(" ");
  const printed = text.slice(text.indexOf("") + 2, text.indexOf("", text.indexOf("") + 1));
  assert.deepEqual(shown.map((cells) => words(cells.toSpliced(-2, 1).join(" "))), printed.map(words));
  const isNoise = (name) => rows.find((row) => row.name === name).noise;
  assert.deepEqual(shown.map((cells) => cells.at(-2) === "within noise"), shown.map((cells) => isNoise(cells.at(-1))));

  await page.check("#noise");
  assert.equal((await allRows(page, "changes")).length, shown.filter((cells) => !isNoise(cells.at(-1))).length);
  await tabTo(page, "#flame");
  await press(page, "ArrowDown ArrowDown Enter");
  const readout = await page.innerText("#flame-readout");
  assert.match(readout, /before, .* after/);
  await page.reload();
  await loaded(page);
  assert.deepEqual([await page.innerText("#flame-readout"), await page.isChecked("#noise")], [readout, true]);
  await press(page, "Escape");
  assert.equal(await page.innerText("#chips"), "");
});
