// What the pointer, the keys and the list of findings do to the charts and maps.

const MIN_DRAG_PX = 6;

function listenToFinding(finding) {
  const {element} = finding, summary = element.firstElementChild;
  summary.addEventListener('click', event => {
    event.preventDefault();
    select(element.open ? null : finding);
    summary.scrollIntoView({block: 'nearest'});
  });
  element.querySelector('.to-map').addEventListener('click', () => {
    const [first] = panels();
    select(finding);
    first.element.scrollIntoView({block: 'center'});
    first.element.focus({preventScroll: true});
  });
}

// A finger leaves no pointer that could move on, so its tip goes with the next touch elsewhere, or with scrolling.
function listenForLeaving() {
  const drop = () => {
    scene.cursor = null;
    redraw(false);
  };
  addEventListener('pointerdown', event => event.target.matches('.map, .chart, canvas') || drop(), true);
  addEventListener('scroll', () => scene.cursor?.touched ? drop() : scene.cursor && redraw(false));
}

function listenToPointer(panel) {
  const {element} = panel;
  let press = null;
  // `across` and `down` are fractions of the plot.
  const locate = event => {
    const box = element.getBoundingClientRect(), {left, top, width, height} = frameOf(panel);
    const px = event.clientX - box.left, py = event.clientY - box.top;
    const across = (px - left) / width, down = (py - top) / height;
    const inside = across >= 0 && across < 1 && down >= 0 && down < 1;
    return {panel, px, py, inside, touched: event.pointerType === 'touch', across: clamp(across, 0, 1), down: clamp(down, 0, 1)};
  };
  element.addEventListener('pointerdown', event => {
    if (event.button) return;
    press = {...locate(event), pans: event.shiftKey, time: scene.time.start, band: scene.band.start};
    const last = scene.cursor, again = press.touched && last?.panel === panel && Math.hypot(last.px - press.px, last.py - press.py) <= REST_PX;
    scene.cursor = press.inside && !again ? locate(event) : null;
    element.setPointerCapture(event.pointerId);
    redraw(false);
  });
  element.addEventListener('pointermove', event => {
    const at = locate(event), {time, band, frame} = scene;
    if (!at.touched) scene.cursor = at.inside ? at : null;
    if (press?.pans) {
      time.set(press.time - (at.px - press.px) / frame.width * time.length, time.length);
      if (!panel.rows) band.set(press.band - (at.py - press.py) / frame.height * band.length, band.length);
    } else if (press) {
      // A drag along one axis leaves the other as it is.
      const dx = Math.abs(at.px - press.px), dy = Math.abs(at.py - press.py);
      const wide = dx >= Math.max(MIN_DRAG_PX, dy / 12), tall = !panel.rows && dy >= Math.max(MIN_DRAG_PX, dx / 24);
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
      if (press.touched) scene.cursor = null;
      redraw();
    }
    press = scene.dragged = null;
  });
  for (const name of ['pointercancel', 'pointerleave', 'blur']) {
    element.addEventListener(name, event => {
      if (name === 'pointercancel') press = scene.dragged = null;
      const lifted = name === 'pointerleave' && event.pointerType === 'touch';
      if (scene.cursor?.panel === panel && !lifted) scene.cursor = null;
      redraw(false);
    });
  }
  element.addEventListener('dblclick', reset);
  element.addEventListener('wheel', event => {
    // The bare wheel scrolls the page. A touchpad's pinch arrives as the wheel with Ctrl.
    const at = locate(event), ofTime = event.ctrlKey || event.metaKey;
    // With Shift, some systems report the wheel as a sideways one.
    const delta = (event.deltaY || (event.shiftKey ? event.deltaX : 0)) * (event.deltaMode ? 30 : 1);
    if (!at.inside || !delta || !(ofTime || event.shiftKey)) return;
    event.preventDefault();
    const factor = Math.exp(clamp(delta, -300, 300) / 300);
    zoomAt(at, ofTime ? factor : 1, event.shiftKey ? factor : 1);
  }, {passive: false});
}

function listenToKeys(panel) {
  const arrows = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};
  const zooms = {'+': [0.5, 1], '=': [0.5, 1], '-': [2, 1], PageUp: [1, 0.5], PageDown: [1, 2]};
  panel.element.addEventListener('keydown', event => {
    const {key} = event, {time, band, frame} = scene;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const cursor = {across: 0.5, down: 0.5, ...scene.cursor, panel};
    if (key === '0' || key === 'Escape') {
      scene.cursor = null;
      reset();
    } else if (key in zooms) {
      zoomAt(cursor, ...zooms[key]);
    } else if (key in arrows) {
      let panned = false;
      [[time, 'across'], [band, 'down']].slice(0, panel.rows ? 1 : 2).forEach(([span, name], axis) => {
        const step = arrows[key][axis], parts = frame[name];
        const part = partAt(cursor[name], parts) + (event.shiftKey ? 0 : step);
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
