// figures.cjs FILE INPUT [ADDRESS OPTIONS]...: at each address, the page has the figures that the
// command line gives for the input with those options.
const assert = require("node:assert/strict");
const { withPage } = require("./launch.cjs");
const { allRows, view, visit } = require("./page.cjs");

const [file, input, ...cases] = process.argv.slice(2);
const SCALES = { s: 1e9, ms: 1e6, "µs": 1e3 };

/** The page rounds times to three digits. */
function assertSame(shown, expected, what) {
  const [digits, unit] = shown.replaceAll(",", "").split(" ");
  const slack = unit in SCALES ? expected / 100 : 0;
  assert.ok(Math.abs(Number(digits) * (SCALES[unit] ?? 1) - expected) <= slack, `${what}: ${shown} and not ${expected}`);
}

/** Rows of names and amounts, in any order. Namesakes are only counted. */
function assertSameRows(shown, expected, what) {
  const plain = (name) => name.split(" @ ")[0];
  const order = (a, b) => plain(a[0]).localeCompare(plain(b[0]));
  assert.deepEqual(shown.map((row) => plain(row[0])).sort(), expected.map((row) => plain(row[0])).sort(), what);
  const isAlone = (row) => expected.filter((other) => plain(other[0]) === plain(row[0])).length === 1;
  const others = expected.filter(isAlone).sort(order);
  shown.filter(isAlone).sort(order).forEach(([name, ...amounts], row) => {
    amounts.forEach((amount, at) => assertSame(amount, others[row][at + 1], `${what}, ${name}`));
  });
}

withPage(file, async (page) => {
  for (let at = 0; at < cases.length; at += 2) {
    const [address, chosen] = [cases[at], `${input} ${cases[at + 1]}`];
    await visit(page, `${address}&tab=functions`);
    const top = view(`top ${chosen}`);
    assert.ok(top.rows.length > 0, address);
    const table = (await allRows(page, "functions")).map(([self, , total, , name]) => [name, self, total]);
    assertSameRows(table, top.rows.map((row) => [row.name, row.self, row.total]), address);

    await page.click("#tab-code");
    if (!(await page.isVisible("#instructions"))) {
      assert.match(await page.innerText("#code-legend"), /has no code here/);
      continue;
    }
    const name = (await page.innerText("#code-legend")).match(/ in (.*) and its calls/)[1];
    const code = (await allRows(page, "instructions")).map(([self, calls, where]) => [where, self || "0", calls || "0"]);
    const listed = view(`annotate ${chosen} '${name}'`).rows.filter((row) => row.function === name.split(" @ ")[0]);
    assertSameRows(code, listed.map((row) => [row.address.slice(2), row.self, row.calls]), `${address}, code`);
    console.log("code of", name);
  }
});
