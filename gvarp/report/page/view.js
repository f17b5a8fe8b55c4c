// The view that all maps share: what it shows, how it changes, and its words.

const byId = id => document.getElementById(id);
const scene = {maps: [], marks: [], selected: null, cursor: null, dragged: null, held: null, framed: null};
let framePending = false, viewChanged = true;

function redraw(view = true) {
  viewChanged ||= view;
  if (!framePending) requestAnimationFrame(render);
  framePending = true;
}

function render() {
  if (viewChanged) {
    scene.frame = makeFrame(scene, byId('viewer').clientWidth);
    const marked = scene.selected ? [scene.selected] : byId('marked')?.checked ? scene.layout.findings : [];
    scene.marks = marked.map(finding => ({finding, boxes: boxesOf(scene, finding)}));
    for (const map of scene.maps) {
      drawMap(scene, map);
      placeTags(scene, map);
    }
    byId('view').textContent = describeView();
    // A button that is really disabled would drop the keyboard's focus.
    byId('reset').setAttribute('aria-disabled', scene.time.whole && scene.band.whole);
  }
  framePending = viewChanged = false;
  const {cursor, frame} = scene;
  if (cursor) {
    cursor.x = partAt(cursor.across, frame.across);
    cursor.y = partAt(cursor.down, frame.down);
  }
  for (const map of scene.maps) drawMarks(scene, map);
  showTip();
}

function timeSpanText(firstColumn, endColumn) {
  const ms = scene.layout.columnMs;
  return `${timeText(firstColumn * ms, ms)} to ${timeText(endColumn * ms, ms)}\u00a0s`;
}

function describeView() {
  const {time, band, rows, frame} = scene, count = number => number.toLocaleString('en');
  const noun = (rows.kind === 'hosts' ? 'host' : 'rank') + (band.total > 1 ? 's' : '');
  const shown = band.whole ? `${count(band.total)} ${noun}`
    : rows.kind === 'ranks' ? `ranks ${band.first} to ${band.first + band.count - 1}`
    : `${count(band.count)} of ${count(band.total)} ${noun}`;
  const rowsMerged = Math.ceil(band.count / frame.down), columnsMerged = Math.ceil(time.count / frame.across);
  const notes = [`${timeSpanText(time.first, time.first + time.count)}, ${shown}.`];
  if (rowsMerged > 1) notes.push(`A row shows the slowest rank of up to ${count(rowsMerged)}${rows.kind === 'hosts' ? ' hosts' : ''}.`);
  else if (rows.kind === 'hosts') notes.push('A row shows the slowest rank of its host.');
  if (columnsMerged > 1) notes.push(`A column is the mean of up to ${count(columnsMerged)} bins.`);
  return notes.join(' ');
}

// The columns and rows of the merged cell at a place on a map, and the rank that gives it its colour.
function cellAt({map, across, down}) {
  const {frame, layout, rows, held} = scene;
  const around = (edges, fraction) => edges.subarray(partAt(fraction, edges.length - 1)).slice(0, 2);
  const columns = around(scene.time.split(frame.mostAcross), across), band = around(scene.band.split(frame.mostDown), down);
  return {columns, band, ...slowestIn(map.cells, layout.columns, rows, columns, band, held?.rank)};
}

// Zooming holds on to the rank that the tip names, for as long as the pointer rests.
function zoomAt(at, timeFactor, bandFactor) {
  const {time, band, frame, held, rows} = scene, cell = cellAt(at), heldRow = rows.rowOfRank[held?.rank];
  const rests = held?.down === at.down && heldRow >= cell.band[0] && heldRow < cell.band[1];
  scene.held = {rank: rests ? held.rank : cell.rank, down: at.down};
  if (timeFactor !== 1) time.zoom(timeFactor, at.across, time.first + partAt(at.across, time.count), frame.mostAcross);
  if (bandFactor !== 1) band.zoom(bandFactor, at.down, rows.rowOfRank[scene.held.rank], frame.mostDown);
  redraw();
}

function showTip() {
  const {cursor, frame, layout} = scene, tip = byId('tip');
  tip.hidden = !cursor || Boolean(scene.dragged);
  if (tip.hidden) return;
  const {columns, rank, code, among} = cellAt(cursor);
  const others = among === 1 ? '' : code ? `, the slowest of ${among}` : `, and ${among - 1} more`;
  tip.textContent = [
    code ? `${101 - code}% speed` : 'No data',
    `Rank ${rank} on ${shortened(layout.hosts[layout.hostOfRank[rank]], 120)}${others}`,
    timeSpanText(...columns),
  ].join('\n');
  const box = cursor.map.element.getBoundingClientRect(), page = document.documentElement;
  const x = box.left + frame.left + cursor.across * frame.width, y = box.top + frame.top + cursor.down * frame.height;
  const beside = (at, size, room) => `${Math.max(at + 16 + size > room ? at - 16 - size : at + 16, 2)}px`;
  tip.style.left = beside(x, tip.offsetWidth, page.clientWidth);
  tip.style.top = beside(y, tip.offsetHeight, page.clientHeight);
}

function reset() {
  scene.framed = null;
  for (const span of [scene.time, scene.band]) span.set(0, span.total);
  redraw();
}

// The first of the rows that hold these ranks, and the one after the last.
function rowsAround(ranks) {
  const rows = ranks.map(rank => scene.rows.rowOfRank[rank]);
  return [rows.reduce((a, b) => Math.min(a, b)), rows.reduce((a, b) => Math.max(a, b)) + 1];
}

// A small region is brought close, with enough around it to compare it with.
function showRegion(finding) {
  const frameAround = (span, from, to, least) => {
    const length = Math.max(4 * (to - from), least);
    if (2 * length > span.total) span.set(0, span.total);
    else span.set((from + to - length) / 2, length);
  };
  const [first, end] = rowsAround(finding.ranks);
  const columnS = scene.layout.columnMs / 1000;
  frameAround(scene.time, finding.start_s / columnS, finding.end_s / columnS, 60);
  frameAround(scene.band, first, end, 33);
  redraw();
}

// The ranks in view stay in view. They are remembered, so that going to hosts and back does not widen the zoom.
function setRows(kind) {
  const {rows, band, framed} = scene;
  const untouched = framed?.first === band.first && framed.count === band.count;
  const ranks = untouched ? framed.ranks : rows.order.subarray(rows.starts[band.first], rows.starts[band.first + band.count]);
  scene.rows = arrange(kind, scene.layout.hostOfRank);
  scene.band = new Span(scene.rows.count);
  const [first, end] = rowsAround(ranks);
  scene.band.set(first, end - first);
  scene.framed = {ranks, first: scene.band.first, count: scene.band.count};
  redraw();
}
