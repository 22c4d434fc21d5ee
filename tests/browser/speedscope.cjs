// speedscope.cjs FILE: prints the table that speedscope makes of a profile.
const { modules, withPage } = require("./launch.cjs");

withPage(`${modules}/speedscope/dist/release/index.html`, async (page) => {
  await page.setInputFiles("input[type=file]", process.argv[2]);
  await page.getByText("Sandwich").click();
  await page.getByText("Symbol Name").waitFor();
  await page.getByText("main", { exact: true }).waitFor();
  console.log(await page.innerText("body"));
});
