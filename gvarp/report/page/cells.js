// The embedded cells, and how they merge when there are more of them than pixels.
// A cell's code is 0 for no data, and otherwise 101 less its speed in percent: the largest code is the slowest.

async function unpack(name) {
  const element = document.getElementById(`data-${name}`);
  const text = atob(element.textContent);
  element.remove();
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream('deflate'));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Which ranks stand in which row: row r holds order[starts[r]] up to, but not including, order[starts[r + 1]].
function arrange(kind, hostOfRank) {
  const order = Int32Array.from(hostOfRank.keys());
  if (kind !== 'ranks') order.sort((a, b) => hostOfRank[a] - hostOfRank[b] || a - b);
  const starts = [];
  const rowOfRank = new Int32Array(order.length);
  order.forEach((rank, place) => {
    if (kind !== 'hosts' || !place || hostOfRank[rank] !== hostOfRank[order[place - 1]]) starts.push(place);
    rowOfRank[rank] = starts.length - 1;
  });
  const count = starts.length;
  starts.push(order.length);
  return {kind, order, starts, rowOfRank, count, rank: row => order[starts[row]]};
}

const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

const partAt = (fraction, parts) => clamp(Math.floor(fraction * parts), 0, parts - 1);

// The visible part of an axis of columns or rows. It keeps fractions, so that a touchpad's small steps add up.
class Span {
  constructor(total) {
    this.total = total;
    this.set(0, total);
  }

  set(start, length) {
    this.length = clamp(length, Math.min(2, this.total), this.total);
    this.start = clamp(start, 0, this.total - this.length);
    this.count = Math.round(this.length);
    this.first = Math.min(Math.round(this.start), this.total - this.count);
  }

  // Afterwards, `index` lies in that part of a split which is `anchor` of the way along the axis.
  zoom(factor, anchor, index, mostParts) {
    this.set(0, this.length * factor);
    const edges = this.split(mostParts), part = partAt(anchor, edges.length - 1);
    this.set(index - clamp(Math.floor(anchor * this.count), edges[part], edges[part + 1] - 1), this.length);
  }

  get whole() {
    return this.count === this.total;
  }

  // The edges of at most so many parts, as equal as can be.
  split(most) {
    const parts = clamp(Math.floor(most), 1, this.count);
    return Int32Array.from({length: parts + 1}, (_, part) => this.first + Math.floor(part * this.count / parts));
  }
}

// The part of a split that holds an index.
function partOf(edges, index) {
  const parts = edges.length - 1;
  return Math.ceil((index - edges[0] + 1) * parts / (edges[parts] - edges[0])) - 1;
}

function meanCode(cells, from, to) {
  let sum = 0, known = 0;
  for (let i = from; i < to; i++) {
    const code = cells[i];
    sum += code;
    known += (code + 255) >> 8;
  }
  return known ? (sum / known + 0.5) | 0 : 0;
}

// As in the PNGs, bins merge by their mean and ranks by the slowest: one slow rank holds up a job.
function mergeCells(cells, columns, rows, xEdges, yEdges) {
  const width = xEdges.length - 1;
  const merged = new Uint8Array(width * (yEdges.length - 1));
  for (let y = 0; y + 1 < yEdges.length; y++) {
    const line = merged.subarray(y * width, (y + 1) * width);
    for (let place = rows.starts[yEdges[y]]; place < rows.starts[yEdges[y + 1]]; place++) {
      mergeRank(line, cells, rows.order[place] * columns, xEdges);
    }
  }
  return merged;
}

function mergeRank(line, cells, offset, xEdges) {
  for (let x = 0, from = offset + xEdges[0]; x < line.length; x++) {
    const to = offset + xEdges[x + 1];
    const code = to - from === 1 ? cells[from] : meanCode(cells, from, to);
    if (code > line[x]) line[x] = code;
    from = to;
  }
}

// The rank that gives a merged cell its colour. Among equals it is the `preferred` one.
function slowestIn(cells, columns, rows, [firstColumn, endColumn], [firstRow, endRow], preferred) {
  const found = {rank: null, code: -1, among: rows.starts[endRow] - rows.starts[firstRow]};
  for (const rank of rows.order.subarray(rows.starts[firstRow], rows.starts[endRow])) {
    const code = meanCode(cells, rank * columns + firstColumn, rank * columns + endColumn);
    if (code > found.code || (code === found.code && rank === preferred)) Object.assign(found, {rank, code});
  }
  return found;
}
