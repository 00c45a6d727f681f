// Paints the timeline. It visits only the rows and the time that are in sight.

const canvas = byId("plot");
const pen = canvas.getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;
const FLOWS_MAX = 2000;
const LABELLED_ROW_HEIGHT = 14;
let colours = {};

function readColours() {
  const style = getComputedStyle(document.body);
  const names = ["card", "stripe", "line", "ink", "faint", "on-span", "cause", "culprit-row",
                 "squeezed", "failed", "unfinished", "accent", ...run.kinds];
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

/** The name of a span's colour. */
function shadeOf(span) {
  if (span.ending === "failed") return "failed";
  const isStuck = span.ending !== "finished" &&
      ["collective", "transfer", "store", "socket"].includes(span.kind);
  return isStuck ? "unfinished" : span.kind;
}

function fillBox(colour, x, y, width, height) {
  pen.fillStyle = colours[colour];
  pen.fillRect(x, y, width, height);
}

function setFont(size, weight = 400) { pen.font = `${weight} ${size}px ${FONT}`; }

/** Cut short to fit, or left out. */
function writeWithin(text, colour, x, y, room, align = "left") {
  const width = pen.measureText(text).width;
  if (width > room) {
    const letters = Math.floor(text.length * room / width) - 2;
    if (letters < 4) return;
    text = `${text.slice(0, letters)}…`;
  }
  pen.fillStyle = colours[colour];
  pen.textAlign = align;
  pen.fillText(text, x, y, room);
}

function strokeLine(colour, points, dashes = [], width = 1) {
  pen.strokeStyle = colours[colour];
  pen.lineWidth = width;
  pen.setLineDash(dashes);
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
  pen.setLineDash([]);
}

function fillShape(colour, points) {
  pen.fillStyle = colours[colour];
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.closePath();
  pen.fill();
}

/** The left edge and the width of what is in sight of that time. */
function extentOf({begin, end}) {
  const left = Math.max(GUTTER - 2, view.xOf(begin));
  return [left, Math.max(1.5, Math.min(view.width + 2, view.xOf(end)) - left)];
}

function hatch(colour, x, y, width, height) {
  pen.save();
  pen.beginPath();
  pen.rect(x, y, width, height);
  pen.clip();
  pen.beginPath();
  for (let at = x - height; at < x + width; at += 7) {
    pen.moveTo(at, y + height);
    pen.lineTo(at + height, y);
  }
  pen.strokeStyle = colours[colour];
  pen.lineWidth = 1;
  pen.globalAlpha = 0.45;
  pen.stroke();
  pen.restore();
}

function paintLane(rank, lane, from, to) {
  const [top, height] = view.bandOf({rank, lane});
  setFont(lane.isForScopes ? 10 : 11);
  let paintedTo = -Infinity;
  lane.forEachBetween(from, to, (span) => {
    const [left, width] = extentOf(span);
    // Of many spans on one pixel, only the first and those that went wrong are painted.
    if (width <= 1.5 && left + 0.5 < paintedTo && span.ending === "finished") return;
    paintedTo = left + width;
    fillBox(shadeOf(span), left, top, width > 4 ? width - 1 : width, height);
    if (width < 36 || height < 11) return;
    const ending = span.ending === "finished" || span.kind === "in_force" ? "" : ` (${span.ending})`;
    const inset = span.kind === "in_force" ? 10 : 4;
    writeWithin(span.name + ending, "on-span", left + inset, top + height / 2 + 0.5, width - inset - 4);
  });
}

function paintOverlay(span) {
  const [top, height] = view.bandOf(span);
  const [left, width] = extentOf(span);
  if (height < 6) return fillBox(span.kind, left, top, width, height);
  if (span.kind === "lost") fillBox("card", left, top, width, height);
  hatch(span.kind, left, top, width, height);
  if (span.kind !== "lost" || height < 11) return;
  setFont(11, 700);
  const room = Math.min(width - 16, pen.measureText(span.name).width + 1);
  if (room > 20) fillBox("card", left + 9, top + height / 2 - 7, room + 6, 14);
  writeWithin(span.name, "lost", left + 12, top + height / 2 + 0.5, room);
}

function paintMark(mark) {
  const [top, height] = view.bandOf(mark);
  const [x, y] = [view.xOf(mark.begin), top + height / 2];
  const diamond = (colour, size) =>
    fillShape(colour, [[x - size, y], [x, y - size], [x + size, y], [x, y + size]]);
  const size = mark.kind === "log" ? 3 : clamp(height / 2, 3, 6);
  if (height >= 6) diamond("card", size + 1.5);
  diamond(mark.kind, size);
}

function paintRow(row, from, to) {
  if (view.rowHeight >= 6) for (const lane of row.scopeLanes) paintLane(row.rank, lane, from, to);
  for (const lane of row.workLanes.toReversed()) paintLane(row.rank, lane, from, to);
  for (const span of row.overlays) if (span.begin <= to && span.end >= from) paintOverlay(span);
}

function paintMarks(row, from, to) {
  for (const mark of row.marks) if (mark.begin >= from && mark.begin <= to) paintMark(mark);
}

/** Where rows are thinner than a pixel, one stands for its neighbours, and culprits go on top. */
function rowsInSight() {
  const stride = Math.max(1, Math.floor(1 / view.rowHeight));
  const inSight = rows.slice(view.firstRank, view.lastRank + 1);
  const standsOut = (row) => culprits.has(row.rank) || row.overlays.length > 0;
  return [...inSight.filter((row) => row.rank % stride === 0 && !standsOut(row)),
          ...inSight.filter(standsOut)];
}

function paintFlows(from, to) {
  const [first, last] = [view.firstRank, view.lastRank];
  const isWanted = (flow) => (view.showsFlows || flow.from === view.selected || flow.to === view.selected) &&
      flow.from.begin <= to && flow.to.end >= from &&
      Math.max(flow.from.rank, flow.to.rank) >= first && Math.min(flow.from.rank, flow.to.rank) <= last;
  const wanted = view.showsFlows || view.selected ? flows.filter(isWanted) : [];
  const middleOf = (span) => view.bandOf(span).reduce((top, height) => top + height / 2);
  pen.globalAlpha = 0.6;
  for (const flow of wanted.slice(0, FLOWS_MAX)) {
    const [x, y] = [view.xOf(flow.to.end), middleOf(flow.to)];
    const start = [view.xOf(flow.from.begin), middleOf(flow.from)];
    strokeLine("ink", [start, [x, y]]);
    const angle = Math.atan2(y - start[1], x - start[0]);
    const barb = (turn) => [x - 7 * Math.cos(angle + turn), y - 7 * Math.sin(angle + turn)];
    fillShape("ink", [[x, y], barb(0.4), barb(-0.4)]);
  }
  pen.globalAlpha = 1;
  return wanted.length;
}

function paintGutter() {
  fillBox("card", 0, HEAD, GUTTER, view.height);
  const height = view.rowHeight;
  const stride = 2 ** Math.max(0, Math.ceil(Math.log2(LABELLED_ROW_HEIGHT * (height < 6 ? 2 : 1) / height)));
  const label = (rank, colour) => {
    const y = clamp(view.topOf(rank) + height / 2, view.fitsAll ? HEAD + 7 : 0, Infinity);
    fillBox("card", 0, y - 7, GUTTER - 4, 14);
    writeWithin(rowName(rank), colour, GUTTER - 10, y + 0.5, GUTTER - 10, "right");
  };
  let labelledTo = -Infinity;
  setFont(11);
  for (let rank = view.firstRank; rank <= view.lastRank; ++rank) if (rank % stride === 0) label(rank, "faint");
  setFont(11, 700);
  for (const rank of culprits) {
    if (rank < view.firstRank || rank > view.lastRank) continue;
    fillBox("cause", GUTTER - 4, view.topOf(rank), 3, Math.max(2, height));
    if (view.topOf(rank) < labelledTo || (stride > 1 && culprits.size > 8 && rank % stride !== 0)) continue;
    label(rank, "cause");
    labelledTo = view.topOf(rank) + LABELLED_ROW_HEIGHT;
  }
}

/** Round times about 110 pixels apart, and the lengths of the squeezed gaps. */
function findTicks() {
  const ticks = [];
  for (const piece of view.axis.piecesBetween(view.from, view.to)) {
    const [left, width] = extentOf(piece);
    if (piece.isSqueezed) {
      ticks.push({left, width, text: `⋯ ${formatDuration(piece.end - piece.begin)} ⋯`});
      continue;
    }
    const rough = Math.max(1, 110 * view.axis.room * (view.to - view.from) / view.plotWidth);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    const end = Math.min(piece.end, view.timeAt(view.width));
    const begin = Math.max(piece.begin, view.timeAt(GUTTER));
    for (let count = Math.ceil(begin / step); count * step <= end; ++count)
      ticks.push({left: view.xOf(count * step), text: formatTime(count * step, step)});
  }
  return ticks;
}

function paintRuler(ticks) {
  setFont(11);
  const gaps = ticks.filter((tick) => tick.width);
  let writtenTo = -Infinity;
  for (const {left, width, text} of ticks) {
    if (width) {
      fillBox("squeezed", left, RULER - 20, width, 20);
      const words = pen.measureText(text).width < width ? text : text.slice(2, -2);
      if (pen.measureText(words).width < width)
        writeWithin(words, "ink", left + width / 2, RULER - 10, width, "center");
      continue;
    }
    const right = left + 8 + pen.measureText(text).width;
    fillBox("line", Math.round(left), RULER - 18, 1, 18);
    if (left < writtenTo || right > view.width || gaps.some((gap) => gap.left >= left - 1 && gap.left < right)) continue;
    writeWithin(text, "faint", left + 4, RULER - 10, view.width);
    writtenTo = right;
  }
}

function paintOmissions() {
  setFont(12, 700);
  for (const omission of run.omissions) {
    const [left, width] = extentOf(omission);
    if (view.xOf(omission.end) < GUTTER) continue;
    hatch("faint", left, HEAD, width, view.height - HEAD);
    writeWithin("left out", "faint", left + width / 2, (HEAD + view.height) / 2, width, "center");
  }
}

/** A line through all ranks for the cause, and for each fault and restart. */
function paintFlags() {
  const flags = jobRow.marks.filter((mark) => mark.kind !== "error").map(
      (mark) => ({time: mark.begin, colour: mark.kind, text: mark.name}));
  if (view.cause) {
    const text = view.cause === firstCause ? `first cause: ${firstCause.kind}` : view.cause.kind;
    flags.unshift({time: view.cause.onset, colour: "cause", text, isCause: true});
    if (view.cause.time > view.cause.onset) flags.push({time: view.cause.time, colour: "cause", text: "noticed"});
  }
  setFont(11, 700);
  const taken = [];
  for (const flag of flags) {
    const x = Math.round(view.xOf(flag.time));
    if (x < GUTTER || x > view.width) continue;
    strokeLine(flag.colour, [[x, 20], [x, view.height]], flag.isCause ? [] : [4, 3], flag.isCause ? 2 : 1);
    const width = Math.min(300, pen.measureText(flag.text).width + 13);
    const isFree = (left) => left >= GUTTER && left + width <= view.width &&
        taken.every(([from, to]) => left >= to || left + width <= from);
    // Beside a flag that is already there, it may stand a little off its line.
    const places = [x - 1, x + 1 - width, ...taken.filter(([from, to]) => x >= from && x <= to)
        .flatMap(([from, to]) => [from - width - 2, to + 2])];
    const left = places.find(isFree);
    if (left === undefined) continue;
    taken.push([left, left + width]);
    fillBox(flag.colour, left, 3, width, 18);
    writeWithin(flag.text, "card", left + 6, 12.5, width - 12);
  }
}

function paintSelection() {
  const span = view.selected;
  if (!span || view.xOf(span.end) < GUTTER) return;
  const [top, height] = view.bandOf(span);
  const [left, width] = INSTANTS.has(span.kind) ? [view.xOf(span.begin) - 8, 16] : extentOf(span);
  pen.strokeStyle = colours.ink;
  pen.lineWidth = 1.5;
  pen.strokeRect(left, top, width, height);
}

function paintRanks(ticks, from, to) {
  const inSight = rowsInSight();
  for (const {rank} of inSight) {
    const isMarked = culprits.has(rank) && culprits.size < run.ranks;
    if (isMarked || (rank % 2 === 1 && view.rowHeight >= 6))
      fillBox(isMarked ? "culprit-row" : "stripe", GUTTER, view.topOf(rank), view.width, view.rowHeight);
  }
  for (const {left, width} of ticks) if (!width) fillBox("line", Math.round(left), HEAD, 1, view.height);
  paintOmissions();
  for (const row of inSight) paintRow(row, from, to);
  for (const {left, width} of ticks) {
    if (width > 8) for (const x of [left, left + width]) strokeLine("faint", [[x, HEAD], [x, view.height]], [1, 3]);
  }
  for (const row of inSight) paintMarks(row, from, to);
  if (view.selected?.rank >= 0) paintSelection();
}

/** Returns how many flows there were to paint. */
function paint() {
  const ratio = window.devicePixelRatio;
  const [width, height] = [view.width, view.height].map((size) => Math.round(size * ratio));
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.textBaseline = "middle";
  const [from, to] = [view.timeAt(GUTTER), view.timeAt(view.width)];
  const ticks = findTicks();
  fillBox("card", 0, 0, view.width, view.height);
  paintRanks(ticks, from, to);
  const flowCount = paintFlows(from, to);
  paintGutter();

  fillBox("card", 0, 0, view.width, HEAD);
  paintRuler(ticks);
  for (const lane of jobRow.workLanes) paintLane(jobRow.rank, lane, from, to);
  for (const y of [RULER, HEAD]) fillBox("line", GUTTER, y - 1, view.width, 1);
  paintFlags();
  paintMarks(jobRow, from, to);
  if (view.selected?.rank < 0) paintSelection();
  fillBox("card", 0, 0, GUTTER, HEAD);
  setFont(11);
  if (JOB_HEIGHT > 0) writeWithin("job", "faint", GUTTER - 10, RULER + JOB_HEIGHT / 2, GUTTER, "right");
  return flowCount;
}

