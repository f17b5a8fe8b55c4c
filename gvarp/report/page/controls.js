// What the pointer, the keys and the list of findings do to the maps, which all share one view.

const MIN_DRAG_PX = 6;
const MAX_OUTLINED = 8;  // while none is selected; more would bury the cells
const SCROLL_LATCH_MS = 400;  // a page that is being scrolled keeps the wheel when a map passes under the pointer
const byId = id => document.getElementById(id);
const scene = {maps: [], marks: [], selected: null, cursor: null, dragged: null};
let framePending = false, viewChanged = false, scrolledAt = -Infinity;

function redraw(view = true) {
  viewChanged ||= view;
  if (!framePending) requestAnimationFrame(render);
  framePending = true;
}

function render() {
  if (viewChanged) {
    scene.frame = makeFrame(scene, byId('viewer').clientWidth);
    const marked = scene.selected ? [scene.selected] : scene.layout.findings.slice(0, MAX_OUTLINED);
    scene.marks = marked.map(finding => ({finding, boxes: boxesOf(scene, finding)}));
    for (const map of scene.maps) drawMap(scene, map);
    byId('view').textContent = describeView();
    byId('reset').disabled = scene.time.whole && scene.band.whole;
  }
  framePending = viewChanged = false;
  const {cursor, frame} = scene;
  if (cursor) {
    cursor.x = clamp(Math.floor(cursor.across * frame.across), 0, frame.across - 1);
    cursor.y = clamp(Math.floor(cursor.down * frame.down), 0, frame.down - 1);
  }
  for (const map of scene.maps) drawMarks(scene, map);
  showTip();
}

function timeSpanText(firstColumn, endColumn) {
  const ms = scene.layout.columnMs;
  return `${timeText(firstColumn * ms, ms)} to ${timeText(endColumn * ms, ms)} s`;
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

function showTip() {
  const {cursor, frame, layout} = scene, tip = byId('tip');
  tip.hidden = !cursor || Boolean(scene.dragged);
  if (tip.hidden) return;
  const columns = frame.xEdges.slice(cursor.x, cursor.x + 2), band = frame.yEdges.slice(cursor.y, cursor.y + 2);
  const {rank, code, among} = slowestIn(cursor.map.cells, layout.columns, scene.rows, columns, band);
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
  for (const span of [scene.time, scene.band]) span.set(0, span.total);
  redraw();
}

// A small region is brought close, with enough around it to compare it with.
function showRegion(finding) {
  const frameAround = (span, from, to, least) => {
    const length = Math.max(4 * (to - from), least);
    if (2 * length > span.total) span.set(0, span.total);
    else span.set((from + to - length) / 2, length);
  };
  let first = Infinity, last = 0;
  for (const [from, to] of finding.ranks) {
    for (const row of scene.rows.rowOfRank.subarray(from, to + 1)) {
      first = Math.min(first, row);
      last = Math.max(last, row);
    }
  }
  const columnS = scene.layout.columnMs / 1000;
  frameAround(scene.time, finding.start_s / columnS, finding.end_s / columnS, 60);
  frameAround(scene.band, first, last + 1, 33);
  redraw();
}

function setRows(kind) {
  scene.rows = arrange(kind, scene.layout.hostOfRank);
  scene.band = new Span(scene.rows.count);
  if (scene.selected) showRegion(scene.selected);
  redraw();
}

function listenToFinding(finding) {
  const {element} = finding, button = element.querySelector('.to-map');
  const figure = document.querySelector(`figure[data-category="${finding.category}"]`);
  const toggled = () => {
    if (element.open) {
      for (const other of scene.layout.findings) other.element.open = other === finding;
      scene.selected = finding;
      showRegion(finding);
      // Beside the list, the button is hidden and the map can come into view without taking the evidence away.
      if (!button.offsetParent) figure?.scrollIntoView({block: 'nearest'});
      element.firstElementChild.scrollIntoView({block: 'nearest'});
    } else if (scene.selected === finding) {
      scene.selected = null;
      reset();
    }
  };
  element.addEventListener('toggle', toggled);
  button.hidden = false;
  button.addEventListener('click', () => {
    showRegion(finding);
    figure?.scrollIntoView({block: 'center'});
    figure?.querySelector('.map')?.focus({preventScroll: true});
  });
  if (element.open) toggled();
}

function listenToPointer(map) {
  const {element} = map;
  let press = null;
  // `across` and `down` are fractions of the plot.
  const locate = event => {
    const box = element.getBoundingClientRect(), {left, top, width, height} = scene.frame;
    const px = event.clientX - box.left, py = event.clientY - box.top;
    const across = (px - left) / width, down = (py - top) / height;
    const inside = across >= 0 && across < 1 && down >= 0 && down < 1;
    return {map, px, py, inside, across: clamp(across, 0, 1), down: clamp(down, 0, 1)};
  };
  element.addEventListener('pointerdown', event => {
    if (event.button) return;
    press = {...locate(event), pans: event.shiftKey, time: scene.time.start, band: scene.band.start};
    scene.cursor = press.inside ? locate(event) : null;
    element.setPointerCapture(event.pointerId);
    redraw(false);
  });
  element.addEventListener('pointermove', event => {
    const at = locate(event), {time, band, frame} = scene;
    scene.cursor = at.inside ? at : null;
    if (press?.pans) {
      time.set(press.time - (at.px - press.px) / frame.width * time.length, time.length);
      band.set(press.band - (at.py - press.py) / frame.height * band.length, band.length);
    } else if (press) {
      // A drag along one axis leaves the other as it is.
      const dx = Math.abs(at.px - press.px), dy = Math.abs(at.py - press.py);
      const wide = dx >= Math.max(MIN_DRAG_PX, dy / 12), tall = dy >= Math.max(MIN_DRAG_PX, dx / 24);
      const range = (used, key) => used ? [Math.min(at[key], press[key]), Math.max(at[key], press[key])] : [0, 1];
      scene.dragged = wide || tall ? [...range(wide, 'across'), ...range(tall, 'down')] : null;
    }
    redraw(Boolean(press?.pans));
  });
  element.addEventListener('pointerup', () => {
    if (scene.dragged) {
      [scene.time, scene.band].forEach((span, axis) => {
        const [from, to] = scene.dragged.slice(2 * axis).map(fraction => span.first + fraction * span.count);
        if (to > from) span.set(Math.floor(from), Math.ceil(to) - Math.floor(from));
      });
      redraw();
    }
    press = scene.dragged = null;
  });
  for (const name of ['pointercancel', 'pointerleave', 'blur']) {
    element.addEventListener(name, event => {
      if (name === 'pointercancel') press = scene.dragged = null;
      const lifted = name === 'pointerleave' && event.pointerType === 'touch';
      if (scene.cursor?.map === map && !lifted) scene.cursor = null;
      redraw(false);
    });
  }
  element.addEventListener('dblclick', reset);
  element.addEventListener('wheel', event => {
    const at = locate(event), span = event.shiftKey ? scene.band : scene.time;
    // With Shift, some systems report the wheel as a sideways one.
    const delta = (event.deltaY || (event.shiftKey ? event.deltaX : 0)) * (event.deltaMode ? 30 : 1);
    const meantForPage = event.timeStamp - scrolledAt < SCROLL_LATCH_MS || (delta > 0 && span.whole);
    if (!at.inside || !delta || meantForPage) return;
    event.preventDefault();
    span.zoom(Math.exp(clamp(delta, -300, 300) / 300), event.shiftKey ? at.down : at.across);
    redraw();
  }, {passive: false});
}

function listenToKeys(map) {
  const arrows = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
  const zooms = {'+': [0.5, 1], '=': [0.5, 1], '-': [2, 1], PageUp: [1, 0.5], PageDown: [1, 2]};
  map.element.addEventListener('keydown', event => {
    const {key} = event, {time, band, frame} = scene;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const cursor = {across: 0.5, down: 0.5, ...scene.cursor, map};
    if (key === '0' || key === 'Escape') {
      scene.cursor = null;
      reset();
    } else if (key in zooms) {
      time.zoom(zooms[key][0], cursor.across);
      band.zoom(zooms[key][1], cursor.down);
      redraw();
    } else if (key in arrows) {
      let panned = false;
      [[time, 'across'], [band, 'down']].forEach(([span, name], axis) => {
        const step = arrows[key][axis], parts = frame[name];
        const part = Math.min(Math.floor(cursor[name] * parts), parts - 1) + (event.shiftKey ? 0 : step);
        cursor[name] = (clamp(part, 0, parts - 1) + 0.5) / parts;
        if (step && (event.shiftKey || part < 0 || part >= parts)) {
          span.set(span.start + step * Math.ceil(span.count / (event.shiftKey ? 4 : parts)), span.length);
          panned = true;
        }
      });
      scene.cursor = cursor;
      redraw(panned);
    } else {
      return;
    }
    event.preventDefault();
  });
}

async function start() {
  byId('status').textContent = 'Unpacking the maps…';
  const layout = JSON.parse(new TextDecoder().decode(await unpack('layout')));
  Object.assign(scene, {
    layout,
    time: new Span(layout.columns),
    palette: new Uint32Array(Uint8Array.from(layout.colours.flat()).buffer),
    longestHost: layout.hosts.reduce((most, host) => Math.max(most, host.length), 0),
  });
  for (const element of document.querySelectorAll('.map')) {
    const {category} = element.parentElement.dataset, [below, above] = element.children;
    scene.maps.push({element, category, below, above, cells: await unpack(category)});
  }
  // Hosts are numbered by their first rank, so a number that falls means that the ranks were dealt out in turn.
  if (layout.hostOfRank.every((host, rank, all) => !rank || host >= all[rank - 1])) byId('rows').options[1].remove();
  byId('status').textContent = '';
  byId('viewer').hidden = false;
  setRows('ranks');
  render();

  layout.findings.forEach((finding, index) => Object.assign(finding, {number: index + 1, element: byId(`finding-${index + 1}`)}));
  layout.findings.forEach(listenToFinding);
  scene.maps.forEach(listenToPointer);
  scene.maps.forEach(listenToKeys);
  byId('rows').addEventListener('change', event => setRows(event.target.value));
  byId('reset').addEventListener('click', reset);
  addEventListener('scroll', event => {
    scrolledAt = event.timeStamp;
    if (scene.cursor) redraw(false);
  });
  new ResizeObserver(() => byId('viewer').clientWidth === scene.frame.fullWidth || redraw()).observe(byId('viewer'));
}

start().catch(error => {
  byId('status').textContent = `The maps cannot be drawn (${error.message}). They need a complete file and a browser ` +
    'from 2023 or later. The PNG files beside this one show the same.';
});
