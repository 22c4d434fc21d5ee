// Takes the place of inferno's function, which cuts a name without regard to its parts.
function update_text_for_elements(elements) {
  const width = frames.attributes.width.value;
  const letter = known_font_width || fontsize * fontwidth;
  for (const element of elements) {
    const box = find_child(element, "rect").attributes;
    const text = find_child(element, "text");
    const name = find_child(element, "title").textContent.replace(/ \([^(]*\)$/, "");
    const room = Math.floor(((parseFloat(box.width.value) * width) / 100 - 3) / letter);
    text.attributes.x.value = format_percent(parseFloat(box.x.value) + 300 / width);
    text.textContent = room < 3 ? "" : name.length <= room ? name : fitName(text.dataset.outline ?? name, room);
  }
}
