// What inferno's script has declared by the time that ours runs in the SVG.

declare var fontsize: number;
declare var fontwidth: number;
declare var known_font_width: number;
declare var searchcolor: string;
declare var searching: number;
declare function get_params(): Record<string, string>;
declare function parse_params(params: Record<string, string>): string;

interface Window {
  zoom(frame: Element): void;
  unzoom(): void;
  search(term: string): void;
  reset_search(): void;
  update_text_for_elements(frames: Iterable<Element>): void;
}
