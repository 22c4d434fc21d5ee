// Reads what `page/document.rs` and `page/numbers.rs` wrote.

import { byId } from "./dom.js";

/**
 * The bytes that an element holds in gzip and base64.
 * @param {string} id
 */
async function unpack(id) {
  const text = atob(byId(id).textContent ?? "");
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** The tables, and the columns of numbers that go with them. */
export async function load() {
  const [tables, numbers] = await Promise.all([
    unpack("tables").then((packed) => packed.json()),
    unpack("numbers").then((packed) => packed.arrayBuffer()),
  ]);
  return { tables, columns: new Columns(new Uint8Array(numbers)) };
}

/** Columns of numbers in LEB128, one after another, each with its length in front. */
export class Columns {
  #bytes;
  #at = 0;

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.#bytes = bytes;
  }

  ids() {
    return this.#fill(new Int32Array(this.#length()));
  }

  amounts() {
    return this.#fill(new Float64Array(this.#length()));
  }

  #length() {
    return this.#fill(new Int32Array(1))[0];
  }

  /**
   * @template {Int32Array | Float64Array} Column
   * @param {Column} column
   */
  #fill(column) {
    const bytes = this.#bytes;
    let at = this.#at;
    for (let index = 0; index < column.length; index++) {
      let value = bytes[at] & 127;
      for (let scale = 128; bytes[at++] & 128; scale *= 128) value += (bytes[at] & 127) * scale;
      column[index] = value;
    }
    this.#at = at;
    return column;
  }
}
