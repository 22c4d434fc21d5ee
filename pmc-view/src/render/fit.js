// A name in at most `room` letters. Its outer scopes go first, so that its own name stays in sight.
// A closure's own name is that of its function.
function fitName(name, room) {
  if (name.length <= room) return name;
  const outerScope = /^.*?::(?!\{|operator\(\)|'lambda|\$_)/;
  let rest = name;
  while (rest.length >= room && outerScope.test(rest)) rest = rest.replace(outerScope, "");
  if (rest !== name) rest = `…${rest}`;
  return rest.length <= room ? rest : `${rest.slice(0, room - 1)}…`;
}
