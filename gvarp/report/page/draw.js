// Draws a map's cells and axes. `frame` is the geometry that all maps share, in CSS pixels.

const FONT = '11px system-ui, sans-serif';
const MIN_ROW_PX = 3;  // so that a single slow rank catches the eye
const LABEL_PITCH_PX = 14;
const MIN_HOST_PX = 12;  // closer boundary lines would pass for slow ranks, or hide them
const cssColour = name => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function shortened(text, most) {
  const half = (most - 1) >> 1;
  return text.length <= most ? text : `${text.slice(0, half)}…${text.slice(-half)}`;
}

function makeFrame(scene, fullWidth) {
  const {layout, rows, time, band} = scene;
  const hostCharacters = Math.min(scene.longestHost, fullWidth < 700 ? 11 : 21);
  const hostPx = 12 + 7 * hostCharacters;
  const byHost = rows.kind === 'hosts';
  const left = Math.max(byHost ? hostPx : 16 + 7 * String(rows.count - 1).length, scene.charts.length ? 52 : 44);
  const hostsAtRight = !byHost && fullWidth >= 480 && scene.maps.length > 0;
  const width = Math.max(fullWidth - left - (hostsAtRight ? hostPx : 14), 20);
  const height = scene.maps.length > 2 ? clamp(rows.count * 16, 72, 192) : clamp(rows.count * 22, 80, 256);
  const mostAcross = width * devicePixelRatio, mostDown = height / MIN_ROW_PX;
  const xEdges = time.split(mostAcross), yEdges = band.split(mostDown);
  const top = 18;
  return {
    left, top, width, height, fullWidth, fullHeight: top + height + 24, hostCharacters, hostsAtRight,
    mostAcross, mostDown, xEdges, yEdges,
    fromS: time.first * layout.columnMs / 1000,
    toS: (time.first + time.count) * layout.columnMs / 1000,
    across: xEdges.length - 1,
    down: yEdges.length - 1,
    xOfTime: seconds => left + (seconds * 1000 / layout.columnMs - time.first) / time.count * width,
    yOfRow: row => top + (row - band.first) / band.count * height,
  };
}

function blank(canvas, frame) {
  canvas.width = Math.round(frame.fullWidth * devicePixelRatio);
  canvas.height = Math.round(frame.fullHeight * devicePixelRatio);
  const pen = canvas.getContext('2d');
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, {font: FONT, textBaseline: 'middle', fillStyle: cssColour('--faint')});
  return pen;
}

function hatch(pen) {
  const tile = Object.assign(document.createElement('canvas'), {width: 8, height: 8}).getContext('2d');
  tile.fillStyle = cssColour('--no-data');
  tile.fillRect(0, 0, 8, 8);
  tile.fillStyle = cssColour('--hatch');
  for (let i = 0; i < 8; i++) tile.fillRect(i, 7 - i, 1, 1);
  return pen.createPattern(tile.canvas, 'repeat');
}

function drawMap(scene, map) {
  const {frame, layout} = scene;
  map.element.style.height = `${frame.fullHeight}px`;
  const pen = blank(map.below, frame);
  const codes = mergeCells(map.cells, layout.columns, scene.rows, frame.xEdges, frame.yEdges);
  const image = new ImageData(frame.across, frame.down), pixels = new Uint32Array(image.data.buffer);
  for (let i = 0; i < codes.length; i++) pixels[i] = scene.palette[codes[i]];
  const picture = Object.assign(document.createElement('canvas'), {width: image.width, height: image.height});
  picture.getContext('2d').putImageData(image, 0, 0);
  drawTimeAxis(pen, scene);
  drawRowAxis(pen, scene);
  // A frame, or a stalled first or last rank would melt into the page.
  pen.fillRect(frame.left - 1, frame.top - 1, frame.width + 2, frame.height + 2);
  pen.fillStyle = hatch(pen);
  pen.fillRect(frame.left, frame.top, frame.width, frame.height);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(picture, frame.left, frame.top, frame.width, frame.height);
  drawHosts(pen, scene);
}

// The smallest of 1, 2, 5, 10, 20, ... that is at least this large.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * [1, 2, 5, 10].find(factor => factor * power >= least);
}

function timeText(ms, stepMs) {
  const digits = [1000, 100, 10, 1].findIndex(unit => stepMs % unit === 0);
  return (ms / 1000).toFixed(digits);
}

function drawTimeAxis(pen, {frame, time, layout}) {
  const firstMs = time.first * layout.columnMs, lengthMs = time.count * layout.columnMs;
  const stepMs = roundStep(lengthMs * 64 / frame.width), bottom = frame.top + frame.height;
  pen.textAlign = 'center';
  for (let ms = Math.ceil(firstMs / stepMs) * stepMs; ms <= firstMs + lengthMs; ms += stepMs) {
    const x = frame.xOfTime(ms / 1000), text = `${timeText(ms, stepMs)} s`;
    pen.fillRect(Math.min(Math.round(x), frame.left + frame.width - 1), bottom, 1, 5);
    pen.fillText(text, Math.min(x, frame.fullWidth - pen.measureText(text).width / 2), bottom + 14);
  }
}

function drawRowAxis(pen, {frame, band, rows}) {
  pen.textAlign = 'right';
  pen.fillText(rows.kind === 'hosts' ? 'host' : 'rank', frame.left - 8, 6);
  if (rows.kind === 'hosts') return;
  const step = roundStep(band.count * LABEL_PITCH_PX / frame.height);
  for (let row = Math.ceil(band.first / step) * step; row < band.first + band.count; row += step) {
    const y = frame.yOfRow(row + 0.5);
    pen.fillRect(frame.left - 4, Math.floor(y), 4, 1);
    pen.fillText(rows.rank(row), frame.left - 8, y + 1);
  }
}

// Names each run of rows that share a host, as far as there is room, and draws the lines between the runs.
function drawHosts(pen, {frame, band, rows, layout}) {
  const hostOfRow = row => layout.hostOfRank[rows.rank(row)], byHost = rows.kind === 'hosts';
  const edges = [band.first], end = band.first + band.count;
  for (let row = band.first + 1; row <= end; row++) {
    if (row === end || hostOfRow(row) !== hostOfRow(row - 1)) edges.push(row);
  }
  const roomy = frame.height / (edges.length - 1) >= MIN_HOST_PX, right = frame.left + frame.width;
  Object.assign(pen, {textAlign: byHost ? 'right' : 'left', fillStyle: cssColour('--faint'), strokeStyle: '#ffffff90'});
  pen.setLineDash([3, 3]);
  for (let run = 0, lastY = -Infinity; run + 1 < edges.length; run++) {
    const y = frame.yOfRow((edges[run] + edges[run + 1]) / 2);
    if ((byHost || frame.hostsAtRight) && y - lastY >= LABEL_PITCH_PX * (roomy ? 0.8 : 2)) {
      const name = shortened(layout.hosts[hostOfRow(edges[run])], frame.hostCharacters);
      pen.fillRect(byHost ? frame.left - 4 : right, Math.floor(y), 4, 1);
      pen.fillText(name, byHost ? frame.left - 8 : right + 8, y + 1, 7 * frame.hostCharacters + 4);
      lastY = y;
    }
    if (roomy && run) pen.stroke(new Path2D(`M${frame.left} ${Math.round(frame.yOfRow(edges[run])) - 0.5}H${right}`));
  }
}
