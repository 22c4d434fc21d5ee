/**
 * A name in at most `room` letters. What its brackets hold goes first, and then its outer scopes, so
 * that its own name stays in sight. A closure's own name is that of its function.
 * @param {Name} own
 * @param {number} room
 */
export function fitName({ name, outline = name }, room) {
  if (name.length <= room) return name;
  if (outline.length <= room) return outline;
  const outerScope = /^.*?::(?!\{|operator\(\)|'lambda|\$_)/;
  let rest = outline;
  while (rest.length >= room && outerScope.test(rest)) rest = rest.replace(outerScope, "");
  if (rest !== outline) rest = `…${rest}`;
  return rest.length <= room ? rest : `${rest.slice(0, room - 1)}…`;
}
