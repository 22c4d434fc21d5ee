// Makes and finds elements. Whatever comes from a log reaches the page only as text.

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Shows each text as a paragraph, or else hides the element.
 * @param {string} id
 * @param {string[]} texts
 */
export function showTexts(id, texts) {
  byId(id).replaceChildren(...texts.map((text) => element("p", {}, text)));
  byId(id).hidden = texts.length === 0;
}

/**
 * Clears a canvas and sizes it for the screen's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function penFor(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

/**
 * Lets `press` handle an element's keys. It returns whether it took the key.
 * @param {HTMLElement} target
 * @param {(event: KeyboardEvent) => boolean} press
 */
export function onKey(target, press) {
  target.addEventListener("keydown", (event) => {
    // Alt and an arrow are the browser's Back and Forward.
    if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
    if (press(event)) event.preventDefault();
  });
}
