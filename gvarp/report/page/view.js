// The view that all panels share, which are the charts of steps and the maps: what it shows, and how it changes.

const REST_PX = 12;  // a hand that turns the wheel moves the pointer this far without meaning to
const scene = {maps: [], charts: [], marks: [], selected: null, cursor: null, dragged: null, held: null, framed: null, left: null};
const panels = () => [...scene.charts, ...scene.maps];
const frameOf = panel => panel.rows ? scene.chartFrame : scene.frame;
const viewOf = () => [scene.time, scene.band].flatMap(span => [span.start, span.length]);
let framePending = false, viewChanged = true;

function redraw(view = true) {
  viewChanged ||= view;
  if (!framePending) requestAnimationFrame(render);
  framePending = true;
}

function render() {
  if (viewChanged) {
    scene.frame = makeFrame(scene, panels()[0].element.clientWidth);
    scene.chartFrame = makeChartFrame(scene);
    scene.marks = (byId('marked')?.checked ? scene.layout.findings : []).map(finding => ({finding, boxes: boxesOf(scene, finding)}));
    for (const chart of scene.charts) drawChart(scene, chart);
    for (const map of scene.maps) drawMap(scene, map);
    for (const panel of panels()) placeTags(scene, panel);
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
  for (const chart of scene.charts) drawChartOverlay(scene, chart);
  for (const map of scene.maps) drawMarks(scene, map);
  showTip();
}

function describeView() {
  const {time, band, rows, frame} = scene, when = timeSpanText(time.first, time.first + time.count);
  if (!scene.maps.length) return `${when}.`;
  const noun = (rows.kind === 'hosts' ? 'host' : 'rank') + (band.total > 1 ? 's' : '');
  const shown = band.whole ? `${grouped(band.total)} ${noun}`
    : rows.kind === 'ranks' ? `ranks ${band.first} to ${band.first + band.count - 1}`
    : `${grouped(band.count)} of ${grouped(band.total)} ${noun}`;
  const rowsMerged = Math.ceil(band.count / frame.down), columnsMerged = Math.ceil(time.count / frame.across);
  const notes = [`${when}, ${shown}.`];
  if (rowsMerged > 1) notes.push(`A row shows the slowest rank of up to ${grouped(rowsMerged)}${rows.kind === 'hosts' ? ' hosts' : ''}.`);
  else if (rows.kind === 'hosts') notes.push('A row shows the slowest rank of its host.');
  if (columnsMerged > 1) notes.push(`A column is the mean of up to ${grouped(columnsMerged)} bins.`);
  return notes.join(' ');
}

// The columns and rows of the merged cell at a place on a map, and the rank that gives it its colour.
function cellAt({panel, across, down}) {
  const {frame, layout, rows, held} = scene;
  const around = (edges, fraction) => edges.subarray(partAt(fraction, edges.length - 1)).slice(0, 2);
  const columns = around(scene.time.split(frame.mostAcross), across), band = around(scene.band.split(frame.mostDown), down);
  return {columns, band, ...slowestIn(panel.cells, layout.columns, rows, columns, band, held?.rank)};
}

// Zooming holds on to the time and the rank at which it began, until the pointer goes elsewhere or the view is changed
// in another way. Zoomed out, a pixel is many ranks, so aiming anew at each notch would lose the rank.
function zoomAt(at, timeFactor, bandFactor) {
  const {time, band, frame, rows} = scene, last = scene.held, {width, height} = frameOf(at.panel);
  const rests = last?.panel === at.panel && String(last.view) === String(viewOf())
    && Math.hypot((at.across - last.across) * width, (at.down - last.down) * height) <= REST_PX;
  const {column, rank} = rests ? last : {column: time.first + partAt(at.across, time.count), rank: at.panel.rows ? null : cellAt(at).rank};
  if (timeFactor !== 1) time.zoom(timeFactor, at.across, column, frame.mostAcross);
  if (bandFactor !== 1 && rank !== null) band.zoom(bandFactor, at.down, rows.rowOfRank[rank], frame.mostDown);
  scene.held = {...at, column, rank, view: viewOf()};
  redraw();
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
  const [first, end] = finding.ranks.length ? rowsAround(finding.ranks) : [0, scene.band.total];
  const columnS = scene.layout.columnMs / 1000;
  frameAround(scene.time, finding.start_s / columnS, finding.end_s / columnS, scene.maps.length ? 60 : scene.time.total / 8);
  frameAround(scene.band, first, end, 33);
  redraw();
}

// Opening a finding goes to it. Closing it goes back to the view before, unless the reader has zoomed since.
function select(finding) {
  const {left, time, band, rows} = scene;
  const back = left?.rows === rows && String(left.to) === String(viewOf()) ? left.from : viewOf();
  scene.selected = finding;
  for (const other of scene.layout.findings) other.element.open = other === finding;
  if (finding) {
    showRegion(finding);
  } else {
    time.set(back[0], back[1]);
    band.set(back[2], back[3]);
  }
  scene.left = finding && {rows, from: back, to: viewOf()};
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
