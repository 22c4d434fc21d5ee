const { createRequire } = require("node:module");

// .ci/install puts the tools there, so that the checkout needs no package.json.
const tool = createRequire(`${__dirname}/target/tools/node/`);
const { browser, node } = tool("globals");
const inferno = ["fontsize", "fontwidth", "known_font_width", "searchcolor", "searching", "get_params", "parse_params"];

module.exports = [
  { ignores: ["target"] },
  tool("@eslint/js").configs.recommended,
  { languageOptions: { globals: browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  { files: ["**/*.cjs"], languageOptions: { globals: node } },
  {
    files: ["pmc-view/web/svg/*"],
    languageOptions: { globals: Object.fromEntries(inferno.map((name) => [name, "writable"])) },
  },
];
