// What lies above a map's cells: the findings' outlines and numbers, the cursor and the dragged box.

const MARK_GAP_PX = 2;  // a finding's outline stays clear of the cells that it marks
const TAG = {width: 22, height: 15};

// A finding's visible region, as boxes. Ranks too close to be told apart share a box.
function boxesOf({frame, band, rows}, finding) {
  const from = Math.max(frame.xOfTime(finding.start_s), frame.left);
  const to = Math.min(frame.xOfTime(finding.end_s), frame.left + frame.width);
  if (to < from) return [];
  const hit = new Uint8Array(frame.down), rowPx = frame.height / frame.down, boxes = [];
  for (const rank of finding.ranks) {
    const row = rows.rowOfRank[rank];
    if (row >= band.first && row < band.first + band.count) hit[partOf(frame.yEdges, row)] = 1;
  }
  hit.forEach((marked, part) => {
    if (!marked) return;
    const y = frame.top + part * rowPx - MARK_GAP_PX, bottom = y + rowPx + 2 * MARK_GAP_PX, last = boxes.at(-1);
    if (last && y < last.y + last.height + 4) last.height = bottom - last.y;
    else boxes.push({x: from - MARK_GAP_PX, y, width: to - from + 2 * MARK_GAP_PX, height: bottom - y});
  });
  return boxes;
}

// The free place nearest to `wanted`, in steps of a tag's size. With none left on the panel, it is the wanted place.
function freePlace(wanted, taken, frame) {
  const clashes = ({x, y}) => taken.some(tag => Math.abs(tag.x - x) < TAG.width && Math.abs(tag.y - y) < TAG.height);
  if (!clashes(wanted)) return wanted;
  const places = [];
  for (let y = wanted.y % TAG.height; y <= frame.fullHeight - TAG.height; y += TAG.height) {
    for (let x = wanted.x % TAG.width; x <= frame.fullWidth - TAG.width; x += TAG.width) {
      // A tag leaves the row of its ranks only when that is full.
      places.push({x, y, distance: Math.abs(x - wanted.x - 1) + frame.fullWidth * Math.abs(y - wanted.y)});
    }
  }
  return places.sort((a, b) => a.distance - b.distance).find(place => !clashes(place)) ?? wanted;
}

// On a chart, a number stands above the finding's start. On the finding's map it is level with its first rank, and
// before the region if there is room, so that it hides none of it.
function wantedPlace(panel, {finding, boxes: [box]}) {
  const frame = frameOf(panel), most = frame.fullWidth - TAG.width;
  if (panel.rows) {
    const inView = finding.end_s >= frame.fromS && finding.start_s <= frame.toS;
    return inView && {x: Math.round(clamp(frame.xOfTime(finding.start_s), frame.left, most)), y: frame.top - 6 - TAG.height};
  }
  if (finding.map !== panel || !box) return null;
  const x = box.x - TAG.width >= frame.left ? box.x - TAG.width : box.x + MARK_GAP_PX;
  return {x: Math.round(Math.min(x, most)), y: Math.round(box.y + MARK_GAP_PX + (frame.height / frame.down - TAG.height) / 2)};
}

// A click on a number selects the finding.
function placeTags({marks}, panel) {
  const taken = [];
  panel.tags.replaceChildren();
  for (const mark of marks) {
    const {finding} = mark, wanted = wantedPlace(panel, mark);
    if (!wanted) continue;
    const place = freePlace(wanted, taken, frameOf(panel));
    taken.push(place);
    if (!panel.rows) mark.tag = place;
    const tag = Object.assign(document.createElement('span'), {className: finding.tone, textContent: finding.number});
    tag.style.cssText = `left:${place.x}px;top:${place.y}px;width:${TAG.width - 1}px;height:${TAG.height - 1}px`;
    tag.addEventListener('pointerdown', event => event.stopPropagation());
    tag.addEventListener('click', () => {
      select(finding);
      finding.element.firstElementChild.scrollIntoView({block: 'nearest'});
    });
    panel.tags.append(tag);
  }
}

function drawMarks(scene, map) {
  const {frame, cursor, dragged} = scene;
  const pen = blank(map.above, frame);
  for (const {finding, boxes, tag} of scene.marks) {
    const own = finding.map === map, selected = finding === scene.selected;
    if (!boxes.length || !(own || selected)) continue;
    const strokeStyle = selected ? '#ff5a1f' : finding.tone === 'loss' ? '#ff8a5c' : '#a5acba';
    Object.assign(pen, {strokeStyle, lineWidth: selected ? 2 : 1.5});
    pen.setLineDash(own ? [] : [5, 4]);
    for (const box of boxes) pen.strokeRect(box.x, box.y, box.width, box.height);
    // A number that had to make way for others is tied to its region by a line.
    if (own && tag.distance) {
      pen.stroke(new Path2D(`M${boxes[0].x} ${boxes[0].y}L${tag.x + TAG.width / 2} ${tag.y + TAG.height / 2}`));
    }
  }
  pen.setLineDash([]);
  const outline = (...box) => {
    for (const [strokeStyle, lineWidth] of [['#000a', 3], ['#fff', 1]]) {
      Object.assign(pen, {strokeStyle, lineWidth}).strokeRect(...box);
    }
  };
  if (dragged) {
    const [x0, x1, y0, y1] = dragged;
    const box = [frame.left + x0 * frame.width, frame.top + y0 * frame.height,
      (x1 - x0) * frame.width, (y1 - y0) * frame.height];
    Object.assign(pen, {fillStyle: '#ffffff40'}).fillRect(...box);
    outline(...box);
  } else if (cursor) {
    const width = frame.width / frame.across, height = frame.height / frame.down;
    const x = frame.left + cursor.x * width, y = frame.top + cursor.y * height;
    Object.assign(pen, {fillStyle: '#ffffff70'}).fillRect(Math.floor(x + width / 2), frame.top, 1, frame.height);
    if (!cursor.panel.rows) outline(x - 1.5, y - 1.5, width + 3, height + 3);
  }
}
