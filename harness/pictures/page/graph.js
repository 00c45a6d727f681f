// The wait graph: a column of boxes, with an arrow from ranks that wait to those they wait for.

const BOX_WIDTH = 330;
const BOX_GAP = 26;
const LINE_HEIGHT = 17;
const ARC_STEP = 11;

function shape(tag, attributes, text) {
  const node = document.createElementNS(byId("graph").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (text) node.textContent = text;
  return node;
}

/** So that as many arrows as can be point at the next box. Culprits come last on a cycle. */
function orderNodes({nodes, edges}) {
  const isAwaited = (index) => edges.some(([from, to]) => to === index && from !== index);
  const lateness = (index) => 2 * isAwaited(index) + nodes[index].isCulprit;
  const seen = new Set();
  const order = [];
  const visit = (index) => {
    if (seen.has(index)) return;
    seen.add(index);
    for (const [from, to] of edges) if (from === index) visit(to);
    order.unshift(index);
  };
  [...nodes.keys()].sort((one, other) => lateness(one) - lateness(other)).forEach(visit);
  return order;
}

/** At most two lines of the box's width. */
function wrap(text, weight) {
  setFont(12, weight);
  const lines = [];
  let rest = [...text.slice(0, 200)];
  while (rest.length > 0 && lines.length < 2) {
    let count = bisect(rest.length, (index) => pen.measureText(rest.slice(0, index + 1).join("")).width > BOX_WIDTH - 34);
    const space = rest.lastIndexOf(" ", count);
    if (count < rest.length && lines.length === 0 && space > 0) count = space;
    lines.push(rest.slice(0, count).join("").trim());
    rest = rest.slice(count);
  }
  if (rest.length > 0) lines[1] += "…";
  return lines;
}

function drawBox(node, top, onPick) {
  const role = node.isCulprit && (node.count > 1 ? "culprits" : "culprit");
  const heading = wrap([node.name, role].filter(Boolean).join(" · "), 700);
  const lines = [...heading, ...node.lines.flatMap((line) => wrap(line, 400))];
  const height = lines.length * LINE_HEIGHT + 14;
  const group = shape("g", {class: node.isCulprit ? "node culprit" : "node", tabindex: 0, role: "button"});
  group.append(
      shape("title", {}, [node.name, ...node.lines].join("\n")),
      shape("rect", {x: 1, y: top, width: BOX_WIDTH - 1, height, rx: 7}),
      ...lines.map((line, index) => shape(
          "text", {x: 12, y: top + 20 + index * LINE_HEIGHT, class: index < heading.length ? "name" : ""}, line)));
  group.addEventListener("click", () => onPick(node.first));
  group.addEventListener("keydown", (event) => event.key === "Enter" && onPick(node.first));
  return {group, top, bottom: top + height, middle: top + height / 2};
}

/** Straight to the next box, and otherwise around the right side, `reach` pixels out. */
function edgePath(from, to, reach) {
  if (reach === 0) return `M${BOX_WIDTH / 2},${from.bottom} V${to.top - 2}`;
  const [start, end] = [from.middle + 9, to.middle - 9];
  const turn = 7 * Math.sign(end - start);
  return `M${BOX_WIDTH},${start} h${reach - 7} q7,0 7,${turn} V${end - turn} q0,${turn} -7,${turn} H${BOX_WIDTH + 3}`;
}

function showGraph(graph, onPick) {
  byId("waits").hidden = !graph?.nodes.length;
  if (byId("waits").hidden) return;
  const order = orderNodes(graph);
  const boxes = [];
  let top = 1;
  for (const index of order) {
    boxes[index] = drawBox(graph.nodes[index], top, onPick);
    top = boxes[index].bottom + BOX_GAP;
  }
  // Arcs into one box share a track.
  const tracks = [];
  const arrows = graph.edges.map(([from, to]) => {
    const isStraight = order.indexOf(to) === order.indexOf(from) + 1;
    if (!isStraight && !tracks.includes(to)) tracks.push(to);
    const reach = isStraight ? 0 : 24 + ARC_STEP * tracks.indexOf(to);
    return shape("path", {class: "edge", "d": edgePath(boxes[from], boxes[to], reach), "marker-end": "url(#head)"});
  });
  const head = shape("marker", {id: "head", markerWidth: 6, markerHeight: 6, refX: 5, refY: 3, orient: "auto"});
  head.append(shape("path", {d: "M0,0 L6,3 L0,6 z"}));
  const svg = byId("graph");
  svg.setAttribute("width", BOX_WIDTH + (tracks.length > 0 ? 16 + ARC_STEP * tracks.length : 2));
  svg.setAttribute("height", top - BOX_GAP + 2);
  svg.replaceChildren(head, ...arrows, ...order.map((index) => boxes[index].group));
}

