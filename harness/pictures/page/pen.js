// Draws boxes, lines and words on the canvas, in the colours of the style sheet.

const canvas = byId("plot");
const pen = canvas.getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;
let colours = {};

function readColours() {
  const style = getComputedStyle(document.body);
  const names = ["card", "stripe", "line", "ink", "faint", "on-span", "cause", "culprit-row",
                 "squeezed", "failed", "unfinished", "accent", ...run.kinds];
  colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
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

