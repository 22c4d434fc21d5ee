// Work for a JavaScript engine: objects, sorting, strings and arithmetic. It gives a checksum.
var sum = 0;
for (var round = 0; round < 12; round++) {
  var records = [];
  for (var at = 0; at < 6000; at++) records.push({ key: (at * 7919 + round) % 10007, name: "n" + at });
  records.sort(function (a, b) { return a.key - b.key; });
  var text = JSON.stringify(records);
  sum += JSON.parse(text).length + text.replace(/n(\d)/g, "$1").length;
  for (var step = 0; step < 150000; step++) sum = (sum * 31 + records[step % 6000].key) % 1000003;
}
String(sum);
