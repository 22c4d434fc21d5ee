const { execSync } = require("node:child_process");
const path = require("node:path");

const modules = path.join(__dirname, "../../target/tools/node/node_modules");
const { chromium } = require(path.join(modules, "playwright-core"));

// Runs `use` with a page that has `file` open, and fails on any error or request to a network.
exports.withPage = async (file, use, options = {}) => {
  const browser = await chromium.launch({ executablePath: execSync("command -v chromium").toString().trim() });
  try {
    const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true, ...options });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error));
    page.on("dialog", (dialog) => faults.push(dialog.message()));
    page.on("request", (request) => /^https?:/.test(request.url()) && faults.push(request.url()));
    await page.goto(`file://${path.resolve(file)}`);
    await use(page);
    if (faults.length) throw new Error(faults.join("\n"));
  } finally {
    await browser.close();
  }
};

exports.modules = modules;
